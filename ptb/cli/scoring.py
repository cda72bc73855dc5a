"""`ptb score`: reading lines as they come, and the formats of their scores."""

import csv
import itertools
import queue
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ptb.cli.output import print_json
from ptb.perplexity import perplexity
from ptb.reader.lines import canonical, is_blank, read_lines

if TYPE_CHECKING:
    from ptb.inference.model import Model
    from ptb.inference.sentences import SentenceScore

BATCH_LINES = 2048
PAUSE_SECONDS = 0.1  # input that pauses this long is answered without waiting for a full batch
HEADERS = {
    "sentences": ("sentence_id", "ln_probability", "tokens", "oov", "perplexity", "text"),
    "tokens": ("sentence_id", "token_id", "token", "surprisal"),
}


def open_input(name: str) -> BinaryIO:
    # Not sys.stdin: Python aborts at exit if another thread is still reading that.
    return open(0, "rb", closefd=False) if name == "-" else Path(name).expanduser().open("rb")


def print_scores(model: "Model", file: BinaryIO, args: Namespace) -> None:
    table = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    if args.format in HEADERS and not args.json:
        table.writerow(HEADERS[args.format])
    summary, numbers = _Summary(), itertools.count(1)
    for lines in _batches(file, "standard input" if args.file == "-" else args.file):
        keys: list[str] = []
        if args.format == "nbest":
            pairs = [[*canonical(line).split(maxsplit=1), ""] for line in lines]
            keys, lines = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        for place, score in enumerate(model.score_lazily(lines, as_is=args.as_is)):
            number = next(numbers)
            summary.add(score)
            if args.json:
                label = {"key": keys[place]} if keys else {"sentence_id": number}
                print_json(label | _record(score))
            elif keys:
                print(f"{keys[place]} {abs(score.log_probability):.4f}")
            elif args.format == "tokens":
                rows = enumerate(zip(score.tokens, score.surprisals, strict=True), 1)
                table.writerows((number, i, token, f"{bits:.4f}") for i, (token, bits) in rows)
            else:
                table.writerow(_sentence_row(number, score))
        sys.stdout.flush()
    print(summary, file=sys.stderr)


def _sentence_row(number: int, score: "SentenceScore") -> tuple[object, ...]:
    text = " ".join(score.tokens[:-1])
    if text.startswith(("=", "+", "-", "@")):
        text = f" {text}"  # or a spreadsheet would take it for a formula
    figures = f"{score.log_probability:.4f}", len(score.tokens), score.oov
    return number, *figures, f"{score.perplexity:.3f}", text


def _record(score: "SentenceScore") -> dict[str, object]:
    return {
        "text": score.text,
        "ln_probability": score.log_probability,
        "tokens": len(score.tokens),
        "oov": score.oov,
        "perplexity": score.perplexity,
        "words": score.tokens,
        "surprisals": score.surprisals,
    }


def _batches(file: BinaryIO, name: str) -> Iterator[list[str]]:
    """Lines that are not blank, in batches. A thread reads ahead, to notice when input pauses."""
    arrivals: queue.Queue[str | Exception | None] = queue.Queue(BATCH_LINES)

    def read() -> None:
        try:
            with file:
                for line in itertools.filterfalse(is_blank, read_lines(file, name)):
                    arrivals.put(line)
        except Exception as error:
            arrivals.put(error)
        else:
            arrivals.put(None)

    patience = None if file.seekable() else PAUSE_SECONDS  # a file on disk never pauses
    threading.Thread(target=read, daemon=True).start()
    batch: list[str] = []
    while True:
        try:
            arrival = arrivals.get(timeout=patience if batch else None)
        except queue.Empty:
            arrival = ""
        if isinstance(arrival, Exception):
            raise arrival
        if arrival:
            batch.append(arrival)
        if not arrival or len(batch) == BATCH_LINES:
            yield batch
            batch = []
        if arrival is None:
            return


@dataclass
class _Summary:
    """KenLM's: perplexity over all tokens, with and without those outside the vocabulary."""

    loss: float = 0.0
    tokens: int = 0
    oov_loss: float = 0.0
    oov: int = 0

    def add(self, score: "SentenceScore") -> None:
        self.loss -= score.log_probability
        self.tokens += len(score.tokens)
        self.oov_loss -= sum(itertools.compress(score.log_probabilities, score.is_oov))
        self.oov += score.oov

    def __str__(self) -> str:
        return (
            f"Perplexity including OOVs:\t{perplexity(self.loss, self.tokens):.3f}\n"
            "Perplexity excluding OOVs:\t"
            f"{perplexity(self.loss - self.oov_loss, self.tokens - self.oov):.3f}\n"
            f"OOVs:\t{self.oov}\nTokens:\t{self.tokens}"
        )
