"""The errors that a user can mend. The command prints them without a traceback."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class PtbError(Exception):
    """Something is wrong with the request, its files or the machine; the message says what."""


class DamagedError(PtbError):
    """A file that we wrote no longer matches its checksum."""


class DivergedError(PtbError):
    """The loss overflowed or stopped being a number."""


class Interrupted(KeyboardInterrupt):
    """Training saved its state and stopped, on Ctrl-C, SIGTERM or SIGHUP."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextmanager
def handling_stop_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """A signal that is being ignored, as SIGHUP is under `nohup`, stays so."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [n for n in signal.Signals if n.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    previous = {
        number: signal.signal(number, lambda received, _frame: handle(received))
        for number in numbers
        if in_main_thread and signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)


def require(name: str, value: object, holds: bool, expected: str) -> None:
    if not holds:
        raise PtbError(f"{name} is {value}, but should be {expected}")
