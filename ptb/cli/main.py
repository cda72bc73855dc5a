"""Running a command, and turning what goes wrong into a message and an exit status."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from ptb.cli import commands
from ptb.cli.arguments import build_parser
from ptb.errors import Interrupted, PtbError

USER_ERROR = 2
BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    log, handler = logging.getLogger("ptb"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False  # TensorFlow's helpers give the root logger a handler of their own
    try:
        arguments.command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more on leaving, which would complain again.
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        if arguments.command is commands.train:  # its reader has gone, but its work is not done
            return BROKEN_PIPE
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (PtbError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            error = PtbError(f"{error.filename}: {error.strerror}")
        print(f"error: {error}", file=sys.stderr)
        return USER_ERROR
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 0
