"""Lines of input, in batches that never wait for more."""

import os
import queue
import stat
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ptb.reader.lines import read_lines

BATCH_LINES = 2048
PAUSE_SECONDS = 0.001  # for the reading thread to hand over what has already arrived
LONG_PAUSE_SECONDS = 0.03


def open_stream(name: str) -> BinaryIO:
    # Not sys.stdin: Python aborts at exit if another thread is still reading that.
    return open(0, "rb", closefd=False) if name == "-" else Path(name).expanduser().open("rb")


def batches(
    file: BinaryIO, name: str, encoding: str | None = None, paragraphs: bool = False
) -> Iterator[list[str]]:
    """A thread reads ahead, to notice a pause. The lines before a bad one still come out.

    With `paragraphs`, a batch waits a little longer, so as to end at a blank line.
    """
    arrivals: queue.Queue[str | Exception | None] = queue.Queue(BATCH_LINES)

    def read() -> None:
        try:
            with file:
                for line in read_lines(file, "standard input" if name == "-" else name, encoding):
                    arrivals.put(line)
        except Exception as error:
            arrivals.put(error)
        else:
            arrivals.put(None)

    pause = LONG_PAUSE_SECONDS if paragraphs else PAUSE_SECONDS
    patience = None if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else pause
    threading.Thread(target=read, daemon=True).start()
    while True:
        batch: list[str] = []
        try:
            while isinstance(arrival := arrivals.get(timeout=patience if batch else None), str):
                batch.append(arrival)
                in_paragraph = paragraphs and arrival.strip() and len(batch) < 50 * BATCH_LINES
                if len(batch) >= BATCH_LINES and not in_paragraph:
                    break
        except queue.Empty:
            arrival = ""
        yield batch
        if isinstance(arrival, Exception):
            raise arrival
        if arrival is None:
            return
