"""Standard output and error: UTF-8, safe on a terminal, and strict JSON."""

import io
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


class _Terminal(io.TextIOBase):
    """Shows control codes as text, so that a corpus cannot drive the terminal."""

    def __init__(self) -> None:
        self._stream = sys.stdout

    def write(self, text: str) -> int:
        return self._stream.write(_CONTROL.sub(lambda code: f"\\x{ord(code[0]):02x}", text))

    def flush(self) -> None:
        self._stream.flush()


@contextmanager
def prepare_streams() -> Iterator[None]:
    # A closed stream's descriptor would go to the next file that is opened.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with redirect_stdout(_Terminal()) if sys.stdout.isatty() else nullcontext():
        yield


def discard_output() -> None:
    """After a broken pipe. Python flushes once more on leaving, which would complain again."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def print_json(value: object) -> None:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:  # JSON has no infinity, so a perplexity that overflows prints as null
        finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
        text = json.dumps(finite, ensure_ascii=False)
    print(text)
