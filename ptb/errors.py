"""The errors that a user can mend. The command prints them without a traceback."""


class PtbError(Exception):
    """Something is wrong with the request, its files or the machine; the message says what."""


class DamagedError(PtbError):
    """A file that we wrote no longer matches its checksum."""


class DivergedError(PtbError):
    """The loss overflowed or stopped being a number."""


class Interrupted(KeyboardInterrupt):
    """Training saved its state and stopped, on Ctrl-C or SIGTERM."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number
