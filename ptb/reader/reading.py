"""The reader's four stages in order: files -> documents -> splits -> ids."""

import logging
from dataclasses import dataclass, field

from ptb.config import Config
from ptb.errors import PtbError
from ptb.reader import legacy
from ptb.reader.corpus import Corpus, Source, find_corpus
from ptb.reader.documents import MANY, Documents, as_lines, read_documents
from ptb.reader.encoding import Tokens, encode
from ptb.reader.fingerprints import Fingerprints
from ptb.reader.holding import HeldOut, hold_out
from ptb.reader.names import SPLITS
from ptb.reader.splits import Kind, Split
from ptb.reader.subwords import SAMPLE_BYTES, learn_subwords
from ptb.reader.tokenizer import Tokenizer, better_tokenizer
from ptb.reader.vocabulary import EOD, EOS, Vocabulary

END_OF: dict[Kind, str | None] = {"text": None, "documents": EOD, "list": EOS}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Splits:
    corpus: Corpus
    kind: Kind
    documents: dict[str, Documents]  # of each split that has files of its own
    splits: dict[str, Split]
    held_out: HeldOut = field(default_factory=HeldOut)

    def __getitem__(self, split: str) -> Split:
        return self.splits[split]


def read_splits(source: Source, config: Config) -> Splits:
    """The first three stages, for a model that has seen no text."""
    corpus = find_files_of(source, config)
    documents = read_corpus(corpus, config)
    return divide(corpus, documents, kind_of(documents["train"], config), config, Fingerprints())


def find_files_of(source: Source, config: Config) -> Corpus:
    if config.reader_version == 1 and not source.valid and not source.test:
        return legacy.find_corpus(source)
    return find_corpus(source, config.split_by_name)


def read_corpus(
    corpus: Corpus, config: Config, wanted: tuple[str, ...] = SPLITS
) -> dict[str, Documents]:
    """The documents of the files that the wanted splits come from."""
    needed = {split if split in corpus.files else "train" for split in wanted}
    read = legacy.read_documents if config.reader_version == 1 else read_documents
    return {
        s: read(files, corpus.source, config) for s, files in corpus.files.items() if s in needed
    }


def kind_of(documents: Documents, config: Config) -> Kind:
    if config.lines_are_documents:
        return "list"
    return "documents" if config.mark_documents and len(documents) >= MANY else "text"


def divide(
    corpus: Corpus, documents: dict[str, Documents], kind: Kind, config: Config, seen: Fingerprints
) -> Splits:
    """`seen` is what the weights were trained on before, which is never held out."""
    if kind == "list":
        documents = {split: as_lines(part) for split, part in documents.items()}
    splits = {split: Split.whole(part, kind) for split, part in documents.items()}
    held = [split for split in SPLITS if split not in corpus.files]
    if not held or "train" not in documents:
        return Splits(corpus, kind, documents, splits)
    if config.reader_version == 1:
        held_out = legacy.hold_out(documents["train"], held, config)
    else:
        held_out = hold_out(documents["train"], held, kind, config, seen)
    return Splits(corpus, kind, documents, splits | held_out.splits, held_out)


def tokenize(
    splits: Splits, config: Config, tokenizer: Tokenizer, wanted: tuple[str, ...] = SPLITS
) -> dict[str, Tokens]:
    corpus = splits.corpus
    if legacy.holds_out_tokens(corpus, config):
        found = legacy.hold_out_tokens(splits.documents["train"], tokenizer)
    else:
        # The first document follows an end, as all others do.
        found = {split: encode(splits[split], tokenizer, END_OF[splits.kind]) for split in wanted}
    for split in wanted:
        if len(found[split]) < 2:
            has_file = len(corpus.files) > 1 and split in corpus.files
            place = corpus.files[split][0] if has_file else corpus
            raise PtbError(f"{place} is empty or too short to give a {split} text")
    return found


def learn_vocabulary(splits: Splits, config: Config) -> tuple[Vocabulary, dict[str, Tokens]]:
    """The training text's vocabulary, and the splits' tokens, which had to be read for it."""
    has_ends = splits.kind == "documents"
    if config.tokenizer == "subwords":
        sample = splits["train"].sample(SAMPLE_BYTES)
        vocabulary = learn_subwords(sample, config.vocab_size, has_ends)
        return vocabulary, tokenize(splits, config, Tokenizer(config, vocabulary))
    tokens = tokenize(splits, config, legacy.tokenizer_class(config)(config))
    train = tokens["train"]
    if advice := better_tokenizer(config.tokenizer, [train.types[c] for c in train.codes[:20_000]]):
        log.warning("It looks as if %s", advice)
    vocabulary = Vocabulary.from_counts(
        train.types, train.type_counts(), config.vocab_size, has_ends
    )
    return vocabulary, tokens
