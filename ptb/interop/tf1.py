"""Turning a checkpoint of the TF1 tutorial into a run folder."""

import logging
import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from ptb.config import Config, make_config
from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.model.weights import Weights, weight_shapes
from ptb.reader.corpus import find_corpus
from ptb.reader.encoding import EOS_CODE, Encoder
from ptb.reader.tokenizer import Tokenizer
from ptb.reader.vocabulary import UNK, Vocabulary, by_falling_count
from ptb.run.folder import RunFolder
from ptb.run.records import Manifest

UNSEEN_BIAS = -20.0  # of an added <unk>: small enough to leave the other probabilities as they were

_OUTER = re.compile(r"model/(embedding|softmax_w|softmax_b)", re.IGNORECASE)
_LAYER = re.compile(
    r"model/rnn/multi_?rnn_?cell/cell_?(\d+)/(?:basic_?)?lstm_?cell/(?:linear/)?"
    r"(?:(kernel|weights|matrix)|bias|biases)",
    re.IGNORECASE,
)

log = logging.getLogger(__name__)


def import_tf1(checkpoint: PathLike, data: PathLike | None, out: PathLike) -> Path:
    """Sizes come from the checkpoint, and the vocabulary from the training text at `data`."""
    config, weights = _read_checkpoint(_find_prefix(Path(checkpoint).expanduser()))
    corpus = find_corpus(data)
    words, has_blank_lines = _tutorial_words(corpus.files["train"], len(weights["embedding"]))
    if UNK not in words:
        log.warning("The text has no %s; adding one that is next to impossible", UNK)
        words.append(UNK)
        weights["embedding"] = np.pad(weights["embedding"], [(0, 1), (0, 0)])
        weights["softmax_w"] = np.pad(weights["softmax_w"], [(0, 0), (0, 1)])
        bias = weights["softmax_b"]
        weights["softmax_b"] = np.append(bias, bias.min() + np.float32(UNSEEN_BIAS))
    vocabulary = Vocabulary(words)
    config = config.model_copy(
        update={"vocab_size": len(words), "keep_blank_lines": has_blank_lines}
    )
    manifest = Manifest.describe(config, "float32", vocabulary, corpus)
    manifest.origin = "tf1"

    folder = RunFolder(out)
    with folder.locked():
        if folder.has_trained():
            raise PtbError(f"{folder.path} already holds a run; choose another --out")
        folder.write_manifest(manifest)
        folder.write_vocabulary(vocabulary)
        folder.write_best(weights, step=0, valid_perplexity=None)
    return folder.path


def _find_prefix(path: Path) -> str:
    """Accept the prefix, any one of its files, or a folder."""
    if not path.is_dir():
        return re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path))
    prefixes = sorted(str(index.with_suffix("")) for index in path.glob("*.index"))
    if len(prefixes) == 1:
        return prefixes[0]
    if latest := tf.train.latest_checkpoint(str(path)):
        return str(latest)
    raise PtbError(
        f"name one checkpoint of those in {path}: {', '.join(prefixes) or 'it has none'}"
    )


def _read_checkpoint(prefix: str) -> tuple[Config, Weights]:
    weights: Weights = {}
    try:
        reader = tf.train.load_checkpoint(prefix)
        for name in reader.get_variable_to_shape_map():
            if match := _OUTER.fullmatch(name):
                weights[match[1].lower()] = reader.get_tensor(name)
            elif match := _LAYER.fullmatch(name):
                weights[f"lstm{match[1]}_{'w' if match[2] else 'b'}"] = reader.get_tensor(name)
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
        reason = str(error).partition("\n")[0]
        raise PtbError(f"cannot read the TF1 checkpoint {prefix}: {reason}") from None

    kernels = [name for name in weights if re.fullmatch(r"lstm\d+_w", name)]
    if not kernels or np.ndim(weights.get("embedding", 0)) != 2:
        raise PtbError(
            f"{prefix} is not a checkpoint of the tutorial's `basic` or `block` model: "
            "it needs Model/embedding and LSTM kernels under Model/RNN"
        )
    vocab_size, hidden = weights["embedding"].shape
    for name in kernels:  # a TF1 kernel is [input; hidden] x 4H
        parts = np.split(weights.pop(name), [hidden])
        weights[name.replace("_w", "_input_w")], weights[name.replace("_w", "_recurrent_w")] = parts
    config = make_config({"num_layers": len(kernels), "hidden_size": hidden}, prefix)
    for name, shape in weight_shapes(config, vocab_size).items():
        if name not in weights or weights[name].shape != shape:
            raise PtbError(f"{prefix} is not the tutorial's model: it has no {name} of {shape}")
    return config, {name: array.astype(np.float32) for name, array in weights.items()}


def _tutorial_words(path: Path, size: int) -> tuple[list[str], bool]:
    """Every word of the whole file, and whether it has blank lines: each was an `<eos>` to TF1."""
    text = Encoder(Tokenizer("whitespace"), keep_blank_lines=True).encode_file(path)
    counts = {w: n for w, n in zip(text.types, text.type_counts().tolist(), strict=True) if n}
    if len(counts) != size:
        raise PtbError(
            f"the checkpoint has {size:,} words and {path} has {len(counts):,}; "
            "give the --data that it was trained on"
        )
    ends = text.codes == EOS_CODE
    return by_falling_count(counts), bool(ends[0] or (ends[1:] & ends[:-1]).any())
