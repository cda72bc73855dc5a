"""A file's bytes, unpacked if it is compressed."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ptb.errors import PtbError

BLOCK = 2**18
# Text packs to a tenth, and logs to a fiftieth. A file that grows more is not what it seems.
MOST_GROWTH, ALWAYS_ALLOWED = 200, 64 * 2**20

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    ".bz2": bz2.BZ2Decompressor,
    ".xz": lzma.LZMADecompressor,
    ".zst": zstd.ZstdDecompressor,
}
SUFFIXES = (".gz", *_DECOMPRESSORS)


def inner_name(path: Path) -> Path:
    """`a.csv` for `a.csv.gz`."""
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        if path.suffix.lower() in SUFFIXES:
            yield io.BufferedReader(_Unpacked(file, path))
        else:
            yield file


def check_growth(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(MOST_GROWTH * packed, ALWAYS_ALLOWED):
        raise PtbError(
            f"{path} unpacks to more than {MOST_GROWTH} times its size; "
            "if it really is text, unpack it and give that"
        )


class _Unpacked(io.RawIOBase):
    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._path, self._packed, self._unpacked = path, path.stat().st_size, 0
        self._waiting = memoryview(b"")
        if decompressor := _DECOMPRESSORS.get(path.suffix.lower()):
            self._blocks = _streams(file, decompressor)
        else:
            archive = gzip.GzipFile(fileobj=file)
            self._blocks = iter(lambda: archive.read(BLOCK), b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            self._waiting = self._waiting or memoryview(next(filter(None, self._blocks), b""))
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise PtbError(
                f"{self._path} is a damaged archive, after {self._unpacked:,} bytes of its text "
                f"({error}); fetch or pack it again"
            ) from None
        size = min(len(buffer), len(self._waiting))
        buffer[:size], self._waiting = self._waiting[:size], self._waiting[size:]
        self._unpacked += size
        check_growth(self._path, self._packed, self._unpacked)
        return size


def _streams(file: IO[bytes], make_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Every stream in a file. `bz2.open` and `lzma.open` stop in silence at a bad later one."""
    packed = b""
    while packed := packed or file.read(BLOCK):
        if not (packed := packed.lstrip(b"\0")):  # padding between streams
            continue
        decompressor = make_decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not (packed := packed or file.read(BLOCK)):
                raise EOFError("it ends too soon")
            yield decompressor.decompress(packed, BLOCK)
            packed = b""
        packed = decompressor.unused_data
