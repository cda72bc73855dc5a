"""The fourth stage, ids: a split as numbers, in one pass. A large one is cached and memory-mapped.

The numbers index the text's own word types, so the cache does not depend on a vocabulary.
"""

import hashlib
import io
import itertools
import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ptb.bars import with_bar
from ptb.errors import PtbError
from ptb.files import atomic_write, cache_folder, sha256_of, write_bytes
from ptb.reader.lines import DOCUMENT_END
from ptb.reader.splits import Split
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.vocabulary import EOS

CACHE_FROM_BYTES = 16 * 2**20  # a smaller text is encoded in about the time of a cache lookup
CACHE_FORMAT = 3  # raise it when any tokenizer's output changes
MAX_WORD_TYPES = 5_000_000
CHUNK_TOKENS = 2**22
EOS_CODE = 0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tokens:
    types: list[str]
    codes: np.ndarray  # [tokens] places in `types`
    size: int = 0  # of the text as read, in UTF-8 bytes

    def chunks(self) -> Iterator[np.ndarray]:
        return (self.codes[at : at + CHUNK_TOKENS] for at in range(0, len(self), CHUNK_TOKENS))

    def type_counts(self) -> np.ndarray:
        counts = np.zeros(len(self.types), np.int64)
        for chunk in self.chunks():
            counts += np.bincount(chunk, minlength=len(counts))
        return counts

    def __len__(self) -> int:
        return len(self.codes)


def encode_tokens(chunks: Iterable[list[str]], size: int = 0) -> Tokens:
    buffer = io.BytesIO()
    types = _write_codes(chunks, buffer)
    return Tokens(types, np.frombuffer(buffer.getbuffer(), np.int32), size)


def encode(split: Split, tokenizer: Tokenizer, first: str | None = None) -> Tokens:
    """`first` is a token to put before the text."""
    if split.size < CACHE_FROM_BYTES:
        return encode_tokens(_tokens(split.chunks(), tokenizer, first), split.size)
    recipe = (CACHE_FORMAT, split.sha256(), tokenizer.identity, first)
    stem = cache_folder() / "encoded" / hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]
    codes, types, sums = (stem.with_suffix(end) for end in (".codes", ".types", ".sha256"))

    def checksums() -> bytes:
        return f"{sha256_of(codes)}\n{sha256_of(types)}\n".encode()

    if not all(map(Path.exists, (codes, types, sums))) or sums.read_bytes() != checksums():
        log.info("Encoding %s MB of text, once, into %s", f"{split.size / 1e6:,.0f}", stem.parent)
        with atomic_write(codes) as sink:
            chunks = with_bar(split.chunks(), split.size, lambda chunk: len(chunk.encode()))
            found = _write_codes(_tokens(chunks, tokenizer, first), sink)
            write_bytes(types, json.dumps(found).encode())
        write_bytes(sums, checksums())
    mapped = np.memmap(codes, np.int32, "r") if codes.stat().st_size else np.zeros(0, np.int32)
    return Tokens(json.loads(types.read_bytes()), mapped, split.size)


def _tokens(chunks: Iterable[str], tokenizer: Tokenizer, first: str | None) -> Iterator[list[str]]:
    yield [first] if first else []
    continued = False
    for chunk in chunks:
        yield tokenizer.split_text(chunk, continued)
        continued = not chunk.endswith(("\n", DOCUMENT_END))


def _write_codes(chunks: Iterable[list[str]], sink: BinaryIO) -> list[str]:
    code_of = defaultdict(itertools.count(EOS_CODE + 1).__next__, {EOS: EOS_CODE})
    for tokens in chunks:
        sink.write(np.fromiter(map(code_of.__getitem__, tokens), np.int32, len(tokens)).data)
        if len(code_of) > MAX_WORD_TYPES:
            raise PtbError(
                f"the text has more than {MAX_WORD_TYPES:,} distinct tokens; "
                "try `--set tokenizer=subwords`"
            )
    return list(code_of)
