"""A trained model as its run folder gives it, and the text that it reads."""

from dataclasses import dataclass
from typing import Self

from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.reader.corpus import find_corpus
from ptb.reader.encoding import Encoder
from ptb.reader.stream import Stream
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.vocabulary import Vocabulary
from ptb.run.folder import RunFolder
from ptb.run.records import Manifest


@dataclass(frozen=True)
class SavedRun:
    folder: RunFolder
    manifest: Manifest
    vocabulary: Vocabulary

    @classmethod
    def open(cls, path: PathLike) -> Self:
        folder = RunFolder(path)
        manifest = folder.read_manifest()
        return cls(folder, manifest, folder.read_vocabulary(manifest))

    def encoder(self, as_is: bool, show_progress: bool = False) -> Encoder:
        config = self.manifest.config
        tokenizer = Tokenizer(config.tokenizer, None if as_is else self.vocabulary)
        return Encoder(tokenizer, config.keep_blank_lines, show_progress)

    def corpus_encoder(self, show_progress: bool = False) -> Encoder:
        """New text for another run's model is respelt, as all text given to that model is."""
        return self.encoder(self.manifest.origin != "run", show_progress)

    def read_split(self, split: str, data: PathLike | None = None) -> Stream:
        """A split of the corpus at `data`, or of the run's own, read as training read it."""
        try:
            corpus = find_corpus(self.manifest.data if data is None else data)
        except PtbError as error:
            if data is None and self.manifest.data:
                raise PtbError(
                    f"the run's corpus is no longer at {self.manifest.data}; give --data"
                ) from error
            raise
        if data is None and corpus.hashes[split] != self.manifest.corpus_sha256[split]:
            raise PtbError(
                f"{corpus.files[split]} has changed since training; to use it anyway, give --data"
            )
        return Stream(corpus.read(self.corpus_encoder(), (split,))[split], self.vocabulary)
