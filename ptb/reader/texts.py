"""From a corpus to its splits as tokens, and to a vocabulary."""

import logging

import numpy as np

from ptb.config import Config
from ptb.errors import PtbError
from ptb.reader.corpus import SPLITS, Corpus
from ptb.reader.encoding import EOS_CODE, Text, encode
from ptb.reader.splits import HELD_OUT_SHARE, CleanText, Passage, read_passages
from ptb.reader.subwords import SAMPLE_BYTES, learn_subwords
from ptb.reader.tokenizer import Tokenizer, better_tokenizer
from ptb.reader.vocabulary import Vocabulary

Texts = dict[str, Text]

log = logging.getLogger(__name__)


def read_texts(
    corpus: Corpus,
    config: Config,
    tokenizer: Tokenizer,
    splits: tuple[str, ...] = SPLITS,
    passages: dict[str, Passage] | None = None,
) -> Texts:
    if config.tokenizer_version == 1 and config.hold_out == "end" and len(corpus.files) == 1:
        whole = encode(CleanText(corpus.files["train"], config).whole(), tokenizer)
        texts = _hold_out_tokens(whole, tokenizer)
    else:
        passages = passages or read_passages(corpus, config, splits)
        texts = {split: encode(passages[split], tokenizer) for split in splits}
    for split in splits:
        if len(texts[split]) < 2:
            has_file = len(corpus.files) > 1 and split in corpus.files
            place = corpus.files[split][0] if has_file else corpus
            raise PtbError(f"{place} is empty or too short to give a {split} text")
    return texts


def learn_vocabulary(
    corpus: Corpus, config: Config, passages: dict[str, Passage] | None = None
) -> tuple[Vocabulary, Texts]:
    """The training text's vocabulary, and the splits, which had to be read for it."""
    passages = passages or read_passages(corpus, config)
    if config.tokenizer == "subwords":
        vocabulary = learn_subwords(passages["train"].sample(SAMPLE_BYTES), config.vocab_size)
        tokenizer = Tokenizer(config, vocabulary)
        return vocabulary, read_texts(corpus, config, tokenizer, SPLITS, passages)
    texts = read_texts(corpus, config, Tokenizer(config), SPLITS, passages)
    text = texts["train"]
    if advice := better_tokenizer(config.tokenizer, [text.types[c] for c in text.codes[:20_000]]):
        log.warning("It looks as if %s", advice)
    return Vocabulary.from_counts(text.types, text.type_counts(), config.vocab_size), texts


def _hold_out_tokens(text: Text, tokenizer: Tokenizer) -> Texts:
    """As format-1 runs did: test is the last tokens, and validation those before them."""
    size = min(max(int(len(text) * HELD_OUT_SHARE), 2), 250_000)

    def cut_before(stop: int) -> int:
        """`size` tokens back, and on to the start of that line if it is near."""
        cut = max(stop - size, 0)
        line_ends = np.flatnonzero(text.codes[max(cut - size, 0) : cut][::-1] == EOS_CODE)
        return cut - int(line_ends[0]) if len(line_ends) else cut

    test_start = cut_before(len(text))
    train, *held = np.split(text.codes, [cut_before(test_start), test_start])
    sizes = [len(tokenizer.join([text.types[c] for c in codes]).encode()) for codes in held]
    parts = zip(SPLITS, [train, *held], [text.size - sum(sizes), *sizes], strict=True)
    return {split: Text(text.types, codes, size) for split, codes, size in parts}
