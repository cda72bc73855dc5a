"""What a run folder records beside its arrays. Changing any of it changes the format."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from ptb.config import Config, Precision
from ptb.errors import DamagedError, PtbError
from ptb.reader.corpus import Corpus
from ptb.reader.vocabulary import Vocabulary
from ptb.version import VERSION

FORMAT = 3
# What format 1 did, in the keys that format 2 added.
FORMAT_1_SETTINGS = {
    "join_lines": False,
    "skip_boilerplate": False,
    "hold_out": "end",
    "tokenizer_version": 1,
    "sparse_from": 0,
}


def _package_versions() -> dict[str, str]:
    return {"ptb-lm": VERSION} | {name: version(name) for name in ("numpy", "tensorflow")}


class Epoch(BaseModel):
    """A line of `metrics.jsonl`."""

    epoch: int
    step: int
    learning_rate: float
    train_perplexity: float
    valid_perplexity: float
    words_per_second: float
    seconds: float


class Progress(BaseModel):
    """How far training has come. The sums are those of the epoch under way."""

    step: int = Field(default=0, ge=0)
    loss_sum: float = 0.0
    step_seconds: float = 0.0
    seconds: float = 0.0  # steps, and everything between them
    epochs: list[Epoch] = []


class Scores(BaseModel):
    valid_perplexity: float
    test_perplexity: float
    valid_bits_per_byte: float | None = None
    test_bits_per_byte: float | None = None
    test_oov_share: float | None = None
    weights_sha256: str | None = None  # the figures hold for these weights alone


class Manifest(BaseModel):
    """`run.json`."""

    format: int = FORMAT
    config: Config
    precision: Precision  # what `auto` came to
    vocabulary_sha256: str
    data: list[str] | None  # None for PTB, wherever this machine keeps it
    corpus_sha256: dict[str, str]
    origin: Literal["scratch", "run", "tf1"] = "scratch"
    origin_sha256: str | None = None  # of the weights that `--init-from` gave
    notes: list[str] = []  # what was decided for the user
    minutes: float | None = None  # the time that the run was planned for
    line_ends: int | None = None  # in the training text
    markers: list[str] = []  # of `<s>` and `</s>`, those that the training text has
    scores: Scores | None = None  # set once the run is complete
    packages: dict[str, str] = Field(default_factory=_package_versions)

    @classmethod
    def describe(
        cls, config: Config, precision: Precision, vocabulary: Vocabulary, corpus: Corpus
    ) -> Self:
        return cls(
            config=config,
            precision=precision,
            vocabulary_sha256=vocabulary.sha256(),
            data=corpus.location,
            corpus_sha256=corpus.hashes,
        )

    def to_bytes(self) -> bytes:
        fields = self.model_dump()
        return json.dumps(fields | {"sha256": _checksum(fields)}, indent=2).encode() + b"\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise PtbError(
                    f"{path} has format {fields['format']}, and this release reads up to "
                    f"{FORMAT}; upgrade ptb-lm"
                )
            if fields.pop("sha256") != _checksum(fields):
                raise ValueError("its checksum differs")
            if fields["format"] == 1:
                config, data = fields["config"] | FORMAT_1_SETTINGS, fields["data"]
                fields |= {"config": config, "data": data and [data]}
            # The keys that format 3 added default to what format 2 did.
            return cls.model_validate(fields | {"format": FORMAT})
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            raise DamagedError(f"{path} is damaged, edited or not ptb-lm's ({reason})") from error


def _checksum(fields: object) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
