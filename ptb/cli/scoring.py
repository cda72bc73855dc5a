"""The formats of `ptb score`."""

import csv
import itertools
import math
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ptb.cli.feed import BATCH_LINES, batches, open_stream
from ptb.cli.output import print_json
from ptb.errors import PtbError
from ptb.inference.model import Model
from ptb.inference.sentences import LineScorer, SentenceScore, WordScore
from ptb.inference.texts import as_paragraphs, read_for_scoring, without_marks
from ptb.perplexity import perplexity
from ptb.reader.lines import canonical, is_blank
from ptb.reader.sources import Reading
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.vocabulary import EOD

HEADERS = {
    "sentences": ("sentence_id", "ln_probability", "tokens", "oov", "perplexity", "text"),
    "tokens": ("sentence_id", "token_id", "token", "surprisal"),
    "words": ("sentence_id", "word_id", "word", "surprisal", "entropy", "oov"),
}


def print_scores(model: Model, args: Namespace) -> None:
    reading, path = Reading.of(args.field, args.encoding), Path(args.file).expanduser()
    if args.file == "-" or (path.exists() and not path.is_file() and not path.is_dir()):
        if reading.fields:
            raise PtbError("--field needs a file, whose name says what kind of table it is")
        printer = _Printer(model, args)
        printer.print(_arriving(model, args), model.run.tokenizer(args.as_is), are_records=False)
    else:
        parts = read_for_scoring(model.run, path, reading, args.as_is, args.context)
        first = next(parts)  # a wrong path gets no header
        printer = _Printer(model, args)
        for part in itertools.chain([first], parts):
            printer.print(_in_batches(part.texts), part.tokenizer, part.are_records)
    print(printer.summary, file=sys.stderr)


def _arriving(model: Model, args: Namespace) -> Iterator[list[str]]:
    for batch in batches(open_stream(args.file), args.file, args.encoding, args.context):
        lines = [part for line in batch for part in without_marks(line)]
        yield as_paragraphs(model.run, lines) if args.context else lines


def _in_batches(texts: Iterator[str]) -> Iterator[list[str]]:
    """The texts before a bad one still come out."""
    batch, size = [], 0
    try:
        for text in texts:
            batch.append(text)
            size += len(text)
            if len(batch) == BATCH_LINES or size > 2**20:
                yield batch
                batch, size = [], 0
    except PtbError:
        yield batch
        raise
    yield batch


class _Printer:
    def __init__(self, model: Model, args: Namespace) -> None:
        self._model, self._args, self._number = model, args, 0
        self._table = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
        self.summary = _Summary()
        if args.format in HEADERS and not args.json:
            self._table.writerow(HEADERS[args.format])

    def print(self, batches: Iterable[list[str]], tokenizer: Tokenizer, are_records: bool) -> None:
        """A record gets a row even if it is empty, so that scores join to their table."""
        args = self._args
        context = args.context and not are_records
        scorer = self._model.line_scorer(
            closed_vocabulary=args.closed_vocabulary,
            context=context,
            documents=are_records,
            offsets=args.json or args.format == "words",
            tokenizer=tokenizer,
        )
        for batch in batches:
            texts = batch if context or are_records else [x for x in batch if not is_blank(x)]
            if args.format == "nbest":
                self._print_costs(scorer, texts)
            else:
                scored = (
                    scorer.words(texts)
                    if args.format == "words"
                    else ((s, []) for s in scorer.sentences(texts))
                )
                for score, words in scored:
                    if are_records or not is_blank(score.text):
                        self._print_one(score, words, tokenizer)
            sys.stdout.flush()

    def _print_costs(self, scorer: LineScorer, lines: list[str]) -> None:
        pairs = [[*canonical(line).split(maxsplit=1), "", ""] for line in lines]
        scores = scorer.sentences(pair[1].strip() for pair in pairs)
        for (key, *_), score in zip(pairs, scores, strict=True):
            self.summary.add(score)
            if self._args.json:
                print_json({"key": key} | _record(score))
            else:
                print(f"{key} {abs(score.log_probability):.4f}")

    def _print_one(
        self, score: SentenceScore, words: list[WordScore], tokenizer: Tokenizer
    ) -> None:
        self._number += 1
        self.summary.add(score)
        number, form = self._number, self._args.format
        if self._args.json and form == "words":
            for word in words:
                print_json(word._replace(sentence_id=number)._asdict())
        elif self._args.json:
            print_json({"sentence_id": number} | _record(score))
        elif form == "words":
            for word in words:
                figures = f"{word.surprisal:.4f}", f"{word.entropy:.4f}", int(word.oov)
                self._table.writerow([number, word.word_id, _as_text(word.word), *figures])
        elif form == "tokens":
            rows = enumerate(zip(score.tokens, score.surprisals, strict=True), 1)
            self._table.writerows((number, n, _as_text(t), f"{bits:.4f}") for n, (t, bits) in rows)
        else:
            read = score.tokens[: -2 if score.tokens[-1] == EOD else -1]
            text = " ".join(read) if tokenizer.whole_words else tokenizer.join(read)
            totals = f"{score.log_probability:.4f}", len(score.tokens), score.oov
            one_line = _as_text(text.replace("\n", " <eos> "))
            self._table.writerow([number, *totals, f"{score.perplexity:.3f}", one_line])


def _as_text(text: str) -> str:
    """With a space in front, if a spreadsheet would take it for a formula."""
    return f" {text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _record(score: SentenceScore) -> dict[str, object]:
    return {
        "text": score.text,
        "ln_probability": score.log_probability,
        "tokens": len(score.tokens),
        "oov": score.oov,
        "perplexity": score.perplexity,
        "words": score.tokens,
        "surprisals": score.surprisals,
        "offsets": score.offsets,
    }


@dataclass
class _Summary:
    """KenLM's, in which an unknown word costs `<unk>` alone; and bits per byte, with spelling."""

    loss: float = 0.0
    tokens: int = 0
    oov_loss: float = 0.0
    oov: int = 0
    spelling: float = 0.0
    size: int = 0
    fitted: int = 0

    def add(self, score: SentenceScore) -> None:
        tokens = zip(score.log_probabilities, score.spelling_losses, score.is_oov, strict=True)
        for log_probability, spelling, is_oov in tokens:
            loss = -log_probability if score.closed_vocabulary else -log_probability - spelling
            self.loss += loss
            self.spelling += spelling
            if is_oov:
                self.oov_loss += loss
                self.oov += 1
        self.tokens += len(score.tokens)
        self.size += score.bytes_charged
        self.fitted += score.fitted

    def __str__(self) -> str:
        bits = (self.loss + self.spelling) / math.log(2)
        known = perplexity(self.loss - self.oov_loss, self.tokens - self.oov)
        lines = [
            f"Perplexity including OOVs:\t{perplexity(self.loss, self.tokens):.3f}",
            f"Perplexity excluding OOVs:\t{known:.3f}",
            f"OOVs:\t{self.oov}",
            f"Tokens:\t{self.tokens}",
            f"Share of OOVs:\t{self.oov / max(self.tokens, 1):.2%}",
            f"Bits per byte:\t{bits / self.size if self.size else math.nan:.4f}",
        ]
        if self.spelling:
            spelt = perplexity(self.loss + self.spelling, self.tokens)
            lines.append(f"Perplexity with the spelling of OOVs and numbers:\t{spelt:.3f}")
        if self.fitted:
            lines.append(f"Lines respelt to fit:\t{self.fitted}")
        return "\n".join(lines)
