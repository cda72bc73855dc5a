"""`python train.py ARGS` is `ptb train ARGS`."""

import sys

from ptb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
