"""A trained model as its run folder gives it, and the text that it reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ptb.config import Config
from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.model.cells import find_cell
from ptb.model.memory import check_fits
from ptb.model.weights import Weights, weight_shapes
from ptb.reader import legacy
from ptb.reader.corpus import Corpus, Data, Source, from_listing
from ptb.reader.encoding import encode_tokens
from ptb.reader.fingerprints import Fingerprints
from ptb.reader.markers import END, START
from ptb.reader.notes import NO_FINGERPRINTS, describe_known, describe_skips, skipped_in, warn_of
from ptb.reader.reading import END_OF, divide, find_files_of, kind_of, read_corpus, tokenize
from ptb.reader.sources import Reading
from ptb.reader.stream import Stream
from ptb.reader.tokenizer import Tokenizer, Typed
from ptb.reader.tutorial import read_words
from ptb.reader.vocabulary import EOS, Vocabulary
from ptb.run.folder import Checkpoint, RunFolder
from ptb.run.records import Manifest, TextSeen


@dataclass(frozen=True)
class SavedRun:
    folder: RunFolder
    manifest: Manifest
    vocabulary: Vocabulary

    @classmethod
    def open(cls, run: PathLike | RunFolder) -> Self:
        folder = run if isinstance(run, RunFolder) else RunFolder(run)
        manifest = folder.read_manifest()
        name = manifest.config.cell
        if manifest.cell not in (None, now := find_cell(name).describe()):
            raise PtbError(
                f"the cell {name} had {manifest.cell} in {folder.path}, and now has {now}; "
                "put it back, or train into another folder"
            )
        return cls(folder, manifest, folder.read_vocabulary(manifest))

    def read_weights(self, checkpoint: Checkpoint = "best") -> Weights:
        config, words = self.manifest.config, len(self.vocabulary)
        check_fits(config, words, work="use")
        return self.folder.read_weights(weight_shapes(config, words), checkpoint)

    @cached_property
    def seen(self) -> TextSeen:
        """It is empty for an import, and for a run from before format 4."""
        return self.folder.read_seen(self.manifest)

    @property
    def end_token(self) -> str | None:
        """What ends a document, if the run has documents."""
        return END_OF[self.manifest.kind]

    @property
    def start_token(self) -> str:
        """What the model reads before a text."""
        return self.end_token or EOS

    def tokenizer(self, as_is: bool) -> Tokenizer:
        return self._as_is if as_is else self._fitting

    @cached_property
    def _as_is(self) -> Tokenizer:
        return self.make_tokenizer(respell=False)

    @cached_property
    def _fitting(self) -> Tokenizer:
        return self.make_tokenizer(respell=True, typed=self.typed)

    @property
    def typed(self) -> Typed:
        # A model that was trained on sentence markers needs them.
        unknown = (marker for marker in (START, END) if marker not in self.vocabulary)
        dropped = tuple(marker for marker in unknown if marker not in self.manifest.markers)
        return Typed(dropped, self.manifest.spaces)

    def make_tokenizer(self, respell: bool, typed: Typed | None = None) -> Tokenizer:
        config = self.manifest.config
        return legacy.tokenizer_class(config)(config, self.vocabulary, respell, typed)

    def corpus_tokenizer(self) -> Tokenizer:
        """New text for another run's model is respelt, as all text given to that model is."""
        return self.make_tokenizer(respell=self.manifest.origin == "run")

    def config_for(self, source: Source) -> Config:
        """For other text than the run's own. An old run reads a table as a new one would."""
        config = self.manifest.config
        if config.reader_version == 1 and not legacy.can_read(source):
            return config.model_copy(update={"reader_version": 2})
        return config

    def corpus_at(self, source: Source) -> Corpus:
        """The files that the run began with, in the places that `source` gives."""
        manifest = self.manifest
        same_roots = manifest.files and len(source.roots) == manifest.count_roots()
        if same_roots and (corpus := from_listing(source, manifest.files)):
            return corpus
        return find_files_of(source, manifest.config)

    def read_split(self, split: str, data: Data = None, reading: Reading | None = None) -> Stream:
        """A split of the corpus at `data`, or of the run's own, read as training read it."""
        manifest = self.manifest
        corpus = self._own_corpus(split) if data is None else self._corpus_named(data, reading)
        is_own = data is None or corpus.hashes == manifest.corpus_sha256
        if is_own and (stream := self._as_the_tutorial(corpus, split)):
            return stream

        config = manifest.config if is_own else self.config_for(corpus.source)
        documents = read_corpus(corpus, config, (split,))
        kind, seen = manifest.kind, self.seen.inherited
        if not is_own:
            seen = Fingerprints() if split == "train" else self.seen.trained
            if kind == "documents" and split not in corpus.files:
                kind = kind_of(documents["train"], config)
        splits = divide(corpus, documents, kind, config, seen)
        if split != "train":
            notes = [] if is_own else describe_skips(skipped_in(splits))
            notes += describe_known(split, splits[split], self.seen.trained)
            if data is not None and split not in corpus.files:
                notes.append(f"using only the {split} part of {corpus}; --text takes all of it")
                if not is_own and not manifest.fingerprints_sha256:
                    notes.append(NO_FINGERPRINTS)
            warn_of(notes)
        return Stream(
            tokenize(splits, config, self.corpus_tokenizer(), (split,))[split], self.vocabulary
        )

    def _as_the_tutorial(self, corpus: Corpus, split: str) -> Stream | None:
        """An import's own three files are read as TF1 read them, so that its figures hold."""
        manifest = self.manifest
        if manifest.origin != "tf1" or manifest.config.tokenizer_version == 1:
            return None
        if len(corpus.files) < 3 or corpus.hashes != manifest.corpus_sha256:
            return None
        path = corpus.files[split][0]
        words = [word for word in read_words(path) if word in self.vocabulary]
        if len(words) < 2:
            return None
        return Stream(encode_tokens([words], path.stat().st_size), self.vocabulary)

    def _corpus_named(self, data: Data, reading: Reading | None) -> Corpus:
        """The run's own corpus, moved; or else another."""
        manifest = self.manifest
        if reading is None or reading == Reading():
            reading = manifest.reading
        source = Source.of(data, reading=reading)
        moved = replace(source, valid=manifest.paths("valid"), test=manifest.paths("test"))
        try:
            own = find_files_of(moved, manifest.config)
            if own.hashes == manifest.corpus_sha256:
                return own
        except PtbError:
            pass  # it is another corpus, whose own fault comes next if it has one
        return find_files_of(source, self.config_for(source))

    def _own_corpus(self, split: str) -> Corpus:
        try:
            corpus = self.corpus_at(self.manifest.source())
        except PtbError as error:
            if self.manifest.data is None:
                raise
            place = " ".join(self.manifest.data)
            raise PtbError(f"the run's corpus is no longer at {place}; give --data") from error
        if corpus.hashes[split] != self.manifest.corpus_sha256[split]:
            raise PtbError(f"{corpus} has changed since training; to use it anyway, give --data")
        return corpus
