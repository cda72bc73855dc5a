"""What reading a corpus decided, changed or left out, in lines for the user."""

import collections
import logging

from ptb.config import Config
from ptb.reader.corpus import Skipped
from ptb.reader.fingerprints import Fingerprints
from ptb.reader.reading import Splits
from ptb.reader.sources import Tally
from ptb.reader.splits import Split

MORE_THAN_A_TRACE = 0.02
MOST_SKIPS = 3  # that are named; `--dry-run` names them all
NO_FINGERPRINTS = (
    "the model's run kept no fingerprints of its text, so it may have been trained on what is "
    "held out here"
)

log = logging.getLogger(__name__)


def describe(splits: Splits, config: Config, trained: Fingerprints) -> list[str]:
    """Each decision comes with the key that sets it."""
    parts = splits.documents.values()
    notes = describe_skips(skipped_in(splits))
    forms = collections.Counter(file.form for part in parts for file in part.files)
    for form, count in forms.items():
        if form != "text":
            notes.append(f"read {count:,} {'file' if count == 1 else 'files'} as {form} (--field)")
    notes += describe_tally(sum((part.tally for part in parts), Tally()))

    count = sum(map(len, parts))
    if splits.kind == "list":
        notes.append(f"a list of {count:,} lines, each on its own, shuffled (lines_are_documents)")
    elif splits.kind == "documents":
        notes.append(f"{count:,} documents, each ending in <eod> (mark_documents)")
    notes += _describe_holding(splits, config)
    for split in ("valid", "test"):
        notes += describe_known(split, splits[split], trained)
    return notes


def describe_known(name: str, split: Split, trained: Fingerprints) -> list[str]:
    if (share := split.share_known(trained)) > MORE_THAN_A_TRACE:
        return [f"{share:.0%} of the {name} text is training text too, which flatters its figures"]
    return []


def warn_of(notes: list[str]) -> None:
    for note in notes:
        log.warning("%s", note[0].upper() + note[1:])


def skipped_in(splits: Splits) -> Skipped:
    skipped = dict(splits.corpus.skipped)
    for documents in splits.documents.values():
        skipped |= documents.skipped
    return skipped


def describe_skips(skipped: Skipped, most: int = MOST_SKIPS) -> list[str]:
    notes = []
    for path, reason in list(skipped.items())[:most]:
        notes.append(
            f"skipped {reason}" if reason.startswith(str(path)) else f"skipped {path}: {reason}"
        )
    if len(skipped) > most:
        notes.append(f"skipped {len(skipped) - most:,} more files, which --dry-run names")
    return notes


def describe_tally(tally: Tally) -> list[str]:
    lines = {
        "left out {:,} bytes of Project Gutenberg's header and licence (skip_boilerplate)": (
            tally.boilerplate
        ),
        "joined {:,} hard-wrapped lines into paragraphs (join_lines)": tally.joined_lines,
        "left out {:,} bytes of blank space and marks around documents": tally.blank,
        "empty records left out: {:,}": tally.empty_records,
        "rows left out above a table's header: {:,}": tally.title_rows,
        "replaced {:,} NULs or broken characters with U+FFFD": tally.replaced,
    }
    return [line.format(count) for line, count in lines.items() if count]


def _describe_holding(splits: Splits, config: Config) -> list[str]:
    found = splits.held_out
    if not found.splits:
        return []
    held = " and ".join(split for split in ("valid", "test") if split in found.splits)
    how = "as whole documents" if found.by_documents else "in blocks"
    where = "from the end" if config.hold_out == "end" else "from across the text"
    notes = [f"held out {held} {how} {where} (hold_out)"]
    if found.repeats:
        share = found.repeats / max(
            sum(split.size for split in found.splits.values()) + found.copies, 1
        )
        what = f"{found.repeated_documents:,} documents" if found.repeated_documents else "passages"
        note = f"{what} repeat earlier ones: {found.repeats:,} bytes, or {share:.1%} of the text"
        notes.append(note)
    if found.copies:
        notes.append(f"left out {found.copies:,} bytes that are copies of held-out text")
    return notes
