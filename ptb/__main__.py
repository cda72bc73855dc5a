import sys

from ptb.cli.main import main

sys.exit(main())
