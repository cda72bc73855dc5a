"""Arrays and a JSON record in one `.npz` file: checksummed by zip, readable by NumPy, no pickle."""

import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ptb.errors import DamagedError
from ptb.files import atomic_write

RECORD = "record.json"
MAX_RECORD_BYTES = 256 * 2**20

Arrays = dict[str, np.ndarray]
Shapes = Mapping[str, tuple[int, ...]]


def write_archive(path: Path, arrays: Arrays, record: Mapping[str, Any]) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(RECORD, json.dumps(record))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(path: Path, shapes: Shapes) -> tuple[Arrays, Any]:
    """The named float32 arrays and the record. Nothing of another shape is allocated."""
    with _reading(path) as archive:
        if archive.getinfo(RECORD).file_size > MAX_RECORD_BYTES:
            raise ValueError("its record is too large")
        arrays = {name: _read_array(archive, name, shape) for name, shape in shapes.items()}
        return arrays, json.loads(archive.read(RECORD))


def read_hashes(path: Path) -> Arrays:
    """Every array, of 64-bit hashes. They are not compressed, so the file's size bounds theirs."""
    with _reading(path) as archive:
        arrays = {}
        for name in set(archive.namelist()) - {RECORD}:
            with archive.open(name) as member:
                _header(member)
                content = member.read(path.stat().st_size)
            arrays[name.removesuffix(".npy")] = np.frombuffer(content, np.uint64)
        return arrays


def array_sizes(path: Path) -> dict[str, int]:
    with _reading(path) as archive:
        names = [name for name in archive.namelist() if name != RECORD]
        return {n.removesuffix(".npy"): math.prod(_header(archive.open(n))[0]) for n in names}


@contextmanager
def _reading(path: Path) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except MemoryError:
            raise
        except Exception as error:  # one flipped bit can make a parser raise nearly anything
            raise DamagedError(f"{path} is damaged ({error})") from error


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    np.lib.format.read_magic(member)
    return np.lib.format.read_array_header_1_0(member)


def _read_array(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...]) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        found_shape, _, dtype = _header(member)
        if found_shape != shape or dtype != np.float32:
            raise ValueError(f"{name} is {dtype} {found_shape}, not float32 {shape}")
        member.seek(0)
        array: np.ndarray = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # zip checks the CRC on reaching the end
            raise ValueError(f"{name} is too long")
        return array
