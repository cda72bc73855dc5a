"""The formats of `ptb score`."""

import csv
import math
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ptb.cli.output import print_json
from ptb.perplexity import perplexity
from ptb.reader.lines import canonical, is_blank
from ptb.reader.markers import unmark

if TYPE_CHECKING:
    from ptb.inference.model import Model
    from ptb.inference.sentences import SentenceScore, WordScore

HEADERS = {
    "sentences": ("sentence_id", "ln_probability", "tokens", "oov", "perplexity", "text"),
    "tokens": ("sentence_id", "token_id", "token", "surprisal"),
    "words": ("sentence_id", "word_id", "word", "surprisal", "entropy", "oov"),
}


def print_scores(model: Model, batches: Iterator[list[str]], args: Namespace) -> None:
    table = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    if args.format in HEADERS and not args.json:
        table.writerow(HEADERS[args.format])
    options = {name: getattr(args, name) for name in ("as_is", "closed_vocabulary", "context")}
    scorer, summary, number = model.line_scorer(**options), _Summary(), 0
    tokenizer = model.run.tokenizer(args.as_is)
    for batch in batches:
        lines, keys = batch if args.context else [x for x in batch if not is_blank(x)], []
        if args.format == "nbest":
            pairs = [[*canonical(line).split(maxsplit=1), ""] for line in lines]
            keys, lines = [pair[0] for pair in pairs], [pair[1].strip() for pair in pairs]
        if args.format == "words":
            scored = scorer.words(lines)
        else:
            scored = ((score, []) for score in scorer.sentences(lines))
        for place, (score, words) in enumerate(scored):
            if not keys and is_blank(score.text):
                continue
            number += 1
            summary.add(score, unmark(canonical(score.text), tokenizer.dropped_markers).text)
            if args.format == "words":
                for word in words:
                    print_json(word._asdict()) if args.json else table.writerow(_word_row(word))
            elif args.json:
                print_json(
                    ({"key": keys[place]} if keys else {"sentence_id": number}) | _record(score)
                )
            elif keys:
                print(f"{keys[place]} {abs(score.log_probability):.4f}")
            elif args.format == "tokens":
                rows = enumerate(zip(score.tokens, score.surprisals, strict=True), 1)
                table.writerows((number, i, token, f"{bits:.4f}") for i, (token, bits) in rows)
            else:
                text = (" ".join if tokenizer.whole_words else tokenizer.join)(score.tokens[:-1])
                table.writerow(_sentence_row(number, score, text))
        sys.stdout.flush()
    print(summary, file=sys.stderr)


def _sentence_row(number: int, score: SentenceScore, text: str) -> tuple[object, ...]:
    if text.startswith(("=", "+", "-", "@")):
        text = f" {text}"  # or a spreadsheet would take it for a formula
    figures = f"{score.log_probability:.4f}", len(score.tokens), score.oov
    return number, *figures, f"{score.perplexity:.3f}", text


def _word_row(word: WordScore) -> tuple[object, ...]:
    return *word[:3], f"{word.surprisal:.4f}", f"{word.entropy:.4f}", int(word.oov)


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

    def add(self, score: SentenceScore, text_read: str) -> None:
        spelling = sum(score.spelling_losses)
        charged = 0 if score.closed_vocabulary else spelling
        unknown = (p for p, oov in zip(score.log_probabilities, score.is_oov, strict=True) if oov)
        self.loss -= score.log_probability + charged
        self.oov_loss -= sum(unknown) + charged
        self.tokens += len(score.tokens)
        self.oov += score.oov
        self.spelling += spelling
        self.size += len(text_read.encode()) + 1

    def __str__(self) -> str:
        bits = (self.loss + self.spelling) / math.log(2)
        return (
            f"Perplexity including OOVs:\t{perplexity(self.loss, self.tokens):.3f}\n"
            "Perplexity excluding OOVs:\t"
            f"{perplexity(self.loss - self.oov_loss, self.tokens - self.oov):.3f}\n"
            f"OOVs:\t{self.oov}\nTokens:\t{self.tokens}\n"
            f"Share of OOVs:\t{self.oov / max(self.tokens, 1):.2%}\n"
            f"Bits per byte:\t{bits / self.size if self.size else math.nan:.4f}"
        )
