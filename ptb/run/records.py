"""What a run folder records beside its arrays. Changing any of it changes the format."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from ptb.config import Config, Precision
from ptb.errors import DamagedError, PtbError
from ptb.model.cells import find_cell
from ptb.reader.corpus import Corpus, Source
from ptb.reader.fingerprints import Fingerprints
from ptb.reader.sources import Reading
from ptb.reader.splits import Kind
from ptb.reader.vocabulary import Vocabulary
from ptb.version import VERSION

FORMAT = 4
# What earlier formats did, in the keys that later ones added. Any other key's default does that.
FORMAT_3_SETTINGS = {"reader_version": 1}
FORMAT_1_SETTINGS = FORMAT_3_SETTINGS | {
    "join_lines": False,
    "skip_boilerplate": False,
    "hold_out": "end",
    "tokenizer_version": 1,
    "sparse_from": 0,
}
OLD_FORMATS_KEYS = tuple(FORMAT_1_SETTINGS)


def _package_versions() -> dict[str, str]:
    from importlib.metadata import version  # only a new run needs it

    names = ("numpy", "sentencepiece", "tensorflow")
    return {"ptb-lm": VERSION} | {name: version(name) for name in names}


@dataclass(frozen=True)
class TextSeen:
    """`fingerprints.npz`."""

    own: Fingerprints = field(default_factory=Fingerprints)  # of the run's training text
    inherited: Fingerprints = field(
        default_factory=Fingerprints
    )  # of what trained its first weights
    held_out: Fingerprints = field(default_factory=Fingerprints)  # of its validation and test text

    @cached_property
    def trained(self) -> Fingerprints:
        return self.own.union(self.inherited)

    @cached_property
    def everything(self) -> Fingerprints:
        return self.trained.union(self.held_out)

    def arrays(self) -> dict[str, np.ndarray]:
        groups = {"own": self.own, "inherited": self.inherited, "held_out": self.held_out}
        return {f"{g}_{n}": a for g, prints in groups.items() for n, a in prints._asdict().items()}

    @classmethod
    def of_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        def group(name: str) -> Fingerprints:
            return Fingerprints(arrays[f"{name}_documents"], arrays[f"{name}_passages"])

        return cls(group("own"), group("inherited"), group("held_out"))

    def sha256(self) -> str:
        return hashlib.sha256(b"\n".join(a.tobytes() for a in self.arrays().values())).hexdigest()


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
    cell: str | None = None  # as `Cell.describe` had it, since a user may change theirs
    data: list[str] | None  # None for PTB, wherever this machine keeps it
    valid: list[str] = []  # as `--valid` named it
    test: list[str] = []
    files: dict[str, list[tuple[int, str]]] = {}  # of each split: see `Corpus.listing`
    fields: list[str] = []
    encoding: str | None = None
    corpus_sha256: dict[str, str]
    fingerprints_sha256: str | None = None
    kind: Kind = "text"
    longest_document: int = 0  # in bytes
    origin: Literal["scratch", "run", "tf1"] = "scratch"
    origin_sha256: str | None = None  # of the weights that `--init-from` gave
    notes: list[str] = []  # what was decided for the user
    minutes: float | None = None  # the time that the run was planned for
    line_ends: int | None = None  # in the training text
    markers: list[str] = []  # of `<s>` and `</s>`, those that the training text has
    spaces: str = ""  # of the no-break space and its like, those that the training text has
    scores: Scores | None = None  # set once the run is complete
    packages: dict[str, str] = Field(default_factory=_package_versions)

    @classmethod
    def describe(
        cls, config: Config, precision: Precision, vocabulary: Vocabulary, corpus: Corpus
    ) -> Self:
        manifest = cls(
            config=config,
            precision=precision,
            vocabulary_sha256=vocabulary.sha256(),
            cell=find_cell(config.cell).describe(),
            data=None,
            fields=list(corpus.source.reading.fields),
            encoding=corpus.source.reading.encoding,
            corpus_sha256=corpus.hashes,
        )
        manifest.record_places(corpus)
        return manifest

    def record_places(self, corpus: Corpus) -> None:
        self.data, self.files = corpus.location, corpus.listing()
        self.valid = [str(path.resolve()) for path in corpus.source.valid]
        self.test = [str(path.resolve()) for path in corpus.source.test]

    @property
    def reading(self) -> Reading:
        return Reading(tuple(self.fields), self.encoding)

    def paths(self, split: Literal["valid", "test"]) -> list[Path]:
        return [Path(path) for path in getattr(self, split)]

    def count_roots(self) -> int:
        return len(self.data or ["PTB"]) + len(self.valid) + len(self.test)

    def source(self) -> Source:
        return Source.of(self.data, self.valid, self.test, self.reading)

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
            elif fields["format"] <= 3:
                fields["config"] |= FORMAT_3_SETTINGS
            return cls.model_validate(fields | {"format": FORMAT})
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            raise DamagedError(f"{path} is damaged, edited or not ptb-lm's ({reason})") from error


def _checksum(fields: object) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
