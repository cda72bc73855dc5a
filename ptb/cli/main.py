"""Running a command, and turning what goes wrong into a message and an exit status."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from ptb.cli.output import discard_output, prepare_streams
from ptb.errors import Interrupted, PtbError, handling_stop_signals

USER_ERROR = 2
BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    log, training = logging.getLogger("ptb"), False
    try:
        with prepare_streams(), handling_stop_signals(_stop):
            from ptb.cli.arguments import parse  # slow enough to meet a Ctrl-C

            arguments = parse(argv)
            training = arguments.command.__name__ == "train"
            log.setLevel(logging.INFO)
            # TensorFlow's helpers give the root logger a handler of their own.
            log.handlers, log.propagate = [logging.StreamHandler()], False
            arguments.command(arguments)
            sys.stdout.flush()
    except BrokenPipeError:
        discard_output()
        return BROKEN_PIPE if training else 0  # its reader has gone, but its work is not done
    except Interrupted as stop:
        return _report(str(stop), 128 + stop.signal_number)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (PtbError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            error = PtbError(f"{error.filename}: {error.strerror}")
        return _report(f"error: {error}", USER_ERROR)
    except Exception as error:
        if not isinstance(error, MemoryError) and type(error).__name__ != "ResourceExhaustedError":
            raise
        mend = "lower batch_size, num_steps, hidden_size or vocab_size, or free some memory"
        _report(f"error: out of memory; {mend}", USER_ERROR)
        if not isinstance(error, MemoryError):
            # XLA has freed the variables of a call that failed, and Python would free them again.
            sys.stdout.flush()
            os._exit(USER_ERROR)
        return USER_ERROR
    finally:
        log.handlers, log.propagate = [], True
    return 0


def _stop(number: int) -> None:
    """Leave as Ctrl-C does, so that partial files are cleared on the way."""
    raise KeyboardInterrupt if number == signal.SIGINT else Interrupted("Stopped.", number)


def _report(message: str, status: int) -> int:
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)
        return status
    discard_output()
    return status
