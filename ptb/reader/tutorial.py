"""The TF1 tutorial's `reader` module, for code that is being ported, and for its checkpoints."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.reader.batches import Batches
from ptb.reader.corpus import Source, find_corpus
from ptb.reader.lines import checked
from ptb.reader.names import SPLITS
from ptb.reader.vocabulary import EOS, by_falling_count

if TYPE_CHECKING:
    import tensorflow as tf


def read_words(path: Path) -> list[str]:
    """Exactly as the tutorial read a file: an `<eos>` is a word only between spaces."""
    text = checked(path.read_bytes().decode(errors="surrogateescape"), path)
    return text.replace("\n", EOS).split()


def ptb_raw_data(data_path: PathLike | None = None) -> tuple[list[int], list[int], list[int], int]:
    """The ids of the training, validation and test text, and the size of the vocabulary.

    As in the tutorial, a word that is not in the training text is left out.
    """
    corpus = find_corpus(Source.of(data_path))
    if [len(files) for files in corpus.files.values()] != [1, 1, 1]:
        raise PtbError(f"{corpus} should hold one file each for train, valid and test")
    texts = [read_words(corpus.files[split][0]) for split in SPLITS]
    ids = {word: n for n, word in enumerate(by_falling_count(collections.Counter(texts[0])))}
    train, valid, test = ([ids[word] for word in text if word in ids] for text in texts)
    return train, valid, test, len(ids)


def ptb_producer(
    raw_data: Sequence[int] | np.ndarray, batch_size: int, num_steps: int, name: str | None = None
) -> tf.data.Dataset:
    """One epoch of `[batch_size, num_steps]` inputs, each with its targets."""
    import tensorflow as tf

    batches = Batches(np.asarray(raw_data, np.int32), batch_size, num_steps)
    inputs, targets = zip(*(batches[number] for number in range(len(batches))), strict=True)
    return tf.data.Dataset.from_tensor_slices((np.stack(inputs), np.stack(targets)), name=name)
