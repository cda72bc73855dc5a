"""Subwords: a SentencePiece unigram model (Kudo, 2018) that can spell any text, byte by byte."""

import collections
import io
import itertools
import re

import sentencepiece

from ptb.errors import PtbError
from ptb.reader.vocabulary import EOD, EOS, SPACE, UNK, Vocabulary

SAMPLE_BYTES = 2_000_000  # of the training text, from which the pieces are learnt
FIXED_PIECES = 258  # the bytes, `<unk>` and `<eos>`
BYTE_COST = 15.0  # SentencePiece gives its bytes no score

_SENTENCE = re.compile(r".{1,1000}(?:(?= |$)|(?<=.{1000}))", re.MULTILINE)
# These stay out of the pieces, so that no token has white space in it, or a reserved name.
_BY_BYTES = re.compile(rf"[^\S \n]|{SPACE}|{UNK}|{EOS}|{EOD}|<0x..>")


def learn_subwords(sample: str, size: int, has_ends: bool = False) -> Vocabulary:
    """At most `size` pieces. The same sample gives the same pieces."""
    if size < FIXED_PIECES + 16:
        raise PtbError(f"subwords need a vocab_size of at least {FIXED_PIECES + 16}")
    sample = _BY_BYTES.sub("\n", re.sub(r"(?m)^(?=.)", " ", sample))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*_SENTENCE.findall(sample), " a"]),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=_coverage(sample, (size - FIXED_PIECES) * 3 // 4),
        byte_fallback=True,
        normalization_rule_name="identity",
        add_dummy_prefix=False,  # the tokenizer adds it, at the start of a line alone
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        split_by_unicode_script=False,
        unk_piece=UNK,
        eos_piece=EOS,
        eos_id=1,
        bos_id=-1,
        control_symbols=[EOD] if has_ends else [],
        seed_sentencepiece_size=max(10 * size, 60_000),  # these three only save time
        shrinking_factor=0.5,
        num_sub_iterations=1,
        num_threads=2,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return Vocabulary(pieces.id_to_piece([*range(len(pieces))]), model.getvalue())


def _coverage(sample: str, room: int) -> float:
    """The share of the text whose characters get pieces of their own. The rest go by bytes."""
    counts = sorted(collections.Counter(sample).values(), reverse=True)
    share = sum(counts[:room]) / max(len(sample), 1)
    if share < 0.98 and sample:  # the least that SentencePiece allows
        needed = next(
            n for n, c in enumerate(itertools.accumulate(counts)) if c > 0.98 * len(sample)
        )
        raise PtbError(f"this script needs a vocab_size of at least {FIXED_PIECES + 2 * needed:,}")
    return min(max(share, 0.98), 0.9999)


class Subwords:
    def __init__(self, model: bytes) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)

    def cut(self, text: str) -> list[str]:
        # SentencePiece would read its own mark as a space.
        first, *others = (self._processor.encode(part, out_type=str) for part in text.split(SPACE))
        for pieces in others:
            first += [*(f"<0x{byte:02X}>" for byte in SPACE.encode()), *pieces]
        return list(first)

    def cost(self, text: str) -> float:
        """In nats, of a text's pieces, each by itself."""
        pieces = self._processor
        ids = pieces.encode(f" {text}")
        return sum(BYTE_COST if pieces.is_byte(n) else -pieces.get_score(n) for n in ids)
