"""`--dry-run`: how a corpus would be read and trained on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ptb.config import Config
from ptb.reader.legacy import tokenizer_class
from ptb.reader.names import SPLITS
from ptb.reader.notes import describe_skips, skipped_in
from ptb.reader.ranges import bytes_before, ranges_of, without
from ptb.reader.reading import Splits
from ptb.reader.splits import Split
from ptb.training import plan
from ptb.training.request import Request
from ptb.training.survey import Survey, survey

SAMPLE_BYTES = 100_000


class FileRow(NamedTuple):
    path: Path
    reading: str
    documents: int
    split: str  # or several; or "none", for an empty file or a copy of held-out text


@dataclass(frozen=True)
class DryRun:
    """It prints as a report."""

    files: list[FileRow]
    skipped: dict[Path, str]
    sizes: dict[str, int]  # of each split, in bytes
    notes: list[str]
    config: Config  # a plan's is made for a guess at the number of tokens
    planned: bool

    def __str__(self) -> str:
        table = [("file", "read as", "documents", "split")]
        table += [
            (str(row.path), row.reading, f"{row.documents:,}", row.split) for row in self.files
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            f"{path:{widths[0]}}  {reading:{widths[1]}}  {count:>{widths[2]}}  {split}"
            for path, reading, count, split in table
        ]
        lines += describe_skips(self.skipped, most=len(self.skipped))
        lines += ["", ", ".join(f"{split} {size:,} bytes" for split, size in self.sizes.items())]
        lines += [note for note in self.notes if not note.startswith("skipped")]
        if self.planned:
            lines.append(plan.describe(self.config).replace("planned:", "planned, roughly:"))
        else:
            config = self.config
            model = f"{config.num_layers} x {config.hidden_size}"
            lines.append(
                f"as configured: {config.tokenizer}, {model}, {config.max_max_epoch} epochs"
            )
        return "\n".join(lines)


def dry_run(request: Request) -> DryRun:
    found = survey(request)
    splits, config = found.splits, found.config
    files = [row for split in splits.documents for row in _file_rows(splits, split)]
    if request.planned:
        tokens = {split: _guess_tokens(found, splits[split]) for split in ("train", "valid")}
        text = plan.TextSize.of(splits, tokens["train"], tokens["valid"])
        budget = request.minutes and 60 * request.minutes
        config = plan.plan(config, request.given, text, bool(found.origin), budget=budget)
    notes = list(found.notes)
    if request.folder.has_trained():
        path = request.folder.path
        notes.append(f"{path} holds a run, which would resume; the plan is for another --out")
    sizes = {split: splits[split].size for split in SPLITS}
    return DryRun(files, skipped_in(splits), sizes, notes, config, request.planned)


def _file_rows(splits: Splits, given_as: str) -> Iterator[FileRow]:
    """The files that were given for one split, each with the splits that its text went to."""
    documents, bytes_in = splits.documents[given_as], {}
    spans = ranges_of(*(file.span for file in documents.files))
    for split in SPLITS:
        if splits[split].documents is documents:
            ordered = without(splits[split].ranges)
            bytes_in[split] = np.diff(bytes_before(ordered, spans)).ravel()
    for number, file in enumerate(documents.files):
        went_to = [split for split, sizes in bytes_in.items() if sizes[number]]
        yield FileRow(file.path, file.form, file.documents, ", ".join(went_to) or "none")


def _guess_tokens(found: Survey, split: Split) -> int:
    """Learning subwords would take seconds, so their usual length stands in."""
    if found.config.tokenizer == "subwords" and not found.origin:
        return max(round(split.size / 3.6), 2)
    config, sample = found.config, split.sample(SAMPLE_BYTES)
    tokenizer = found.origin.tokenizer(True) if found.origin else tokenizer_class(config)(config)
    return max(len(tokenizer.split_text(sample)) * split.size // max(len(sample.encode()), 1), 2)
