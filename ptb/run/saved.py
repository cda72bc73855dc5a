"""A trained model as its run folder gives it, and the text that it reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.reader.corpus import Corpus, Data, find_corpus
from ptb.reader.encoding import encode_tokens
from ptb.reader.markers import END, START
from ptb.reader.stream import Stream
from ptb.reader.texts import read_texts
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.tutorial import read_words
from ptb.reader.vocabulary import Vocabulary
from ptb.run.folder import RunFolder
from ptb.run.records import Manifest


@dataclass(frozen=True)
class SavedRun:
    folder: RunFolder
    manifest: Manifest
    vocabulary: Vocabulary

    @classmethod
    def open(cls, run: PathLike | RunFolder) -> Self:
        folder = run if isinstance(run, RunFolder) else RunFolder(run)
        manifest = folder.read_manifest()
        return cls(folder, manifest, folder.read_vocabulary(manifest))

    def tokenizer(self, as_is: bool) -> Tokenizer:
        return self._tokenizers[as_is]

    @cached_property
    def _tokenizers(self) -> list[Tokenizer]:
        model = self.manifest.config, self.vocabulary
        # A model that was trained on sentence markers needs them.
        unknown = (m for m in (START, END) if m not in self.vocabulary)
        dropped = tuple(marker for marker in unknown if marker not in self.manifest.markers)
        return [Tokenizer(*model, respell=2, dropped_markers=dropped), Tokenizer(*model)]

    def corpus_tokenizer(self) -> Tokenizer:
        """New text for another run's model is respelt, as all text given to that model is."""
        config = self.manifest.config
        respell = config.tokenizer_version * (self.manifest.origin == "run")
        return Tokenizer(config, self.vocabulary, respell)

    def read_split(self, split: str, data: Data = None) -> Stream:
        """A split of the corpus at `data`, or of the run's own, read as training read it."""
        corpus = self._own_corpus(split) if data is None else find_corpus(data)
        as_tutorial = self.manifest.origin == "tf1" and self.manifest.config.tokenizer_version > 1
        if as_tutorial and corpus.hashes == self.manifest.corpus_sha256 and len(corpus.files) == 3:
            path = corpus.files[split][0]
            words = [word for word in read_words(path) if word in self.vocabulary]
            if len(words) > 1:
                return Stream(encode_tokens([words], path.stat().st_size), self.vocabulary)
        texts = read_texts(corpus, self.manifest.config, self.corpus_tokenizer(), (split,))
        return Stream(texts[split], self.vocabulary)

    def _own_corpus(self, split: str) -> Corpus:
        try:
            corpus = find_corpus(self.manifest.data)
        except PtbError as error:
            if self.manifest.data is None:
                raise
            place = " ".join(self.manifest.data)
            raise PtbError(f"the run's corpus is no longer at {place}; give --data") from error
        if corpus.hashes[split] != self.manifest.corpus_sha256[split]:
            raise PtbError(f"{corpus} has changed since training; to use it anyway, give --data")
        return corpus
