"""Where our files live, and how they are written so that a crash loses nothing."""

import hashlib
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from ptb.errors import PtbError

PathLike = str | os.PathLike[str]

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the presets inside the package; a checkout has them beside it.
CHECKOUT = None if (PACKAGE / "configs").is_dir() else PACKAGE.parent
PARTIAL_SUFFIX = ".ptb-partial"


def cache_folder() -> Path:
    return Path(os.environ.get("PTB_CACHE") or platformdirs.user_cache_path("ptb-lm")).expanduser()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def partial_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a full disk or a closed folder into a message that names the path."""
    try:
        yield
    except OSError as error:
        raise PtbError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    partial = partial_name(path)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Windows refuses while a reader holds the target, so wait for it a while."""
    for _ in range(100 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.2)
    source.replace(target)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
