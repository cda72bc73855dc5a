"""Turning a checkpoint of the TF1 tutorial into a run folder."""

import collections
import logging
import math
import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from ptb.backends.on_numpy import NumPyBackend
from ptb.config import Config, make_config
from ptb.errors import PtbError
from ptb.files import PathLike
from ptb.inference.scorer import rough_perplexity
from ptb.model.weights import Weights, weight_shapes
from ptb.reader.corpus import Corpus, Source, find_corpus
from ptb.reader.encoding import encode_tokens
from ptb.reader.stream import Stream
from ptb.reader.tutorial import read_words
from ptb.reader.vocabulary import EOS, UNK, Vocabulary, by_falling_count
from ptb.run.folder import RunFolder
from ptb.run.records import Manifest

CHECKED_TOKENS = 5000
SHARED_DEPTHS = (1, 2, 3)  # tried for a checkpoint with one cell
UNSEEN_BIAS = -20.0  # of an added <unk>: small enough to leave the other probabilities as they were

_CHECKPOINT_FILE = re.compile(r"\.index$|\.ckpt$|-\d+$")  # a V1 checkpoint is a single file
_OUTER = re.compile(r"model/(embedding|softmax_w|softmax_b)", re.IGNORECASE)
_LAYER = re.compile(
    r"model/rnn/multi_?rnn_?cell/cell_?(\d+)/(?:basic_?)?lstm_?cell/(?:linear/)?"
    r"(?:(kernel|weights|matrix)|bias|biases)",
    re.IGNORECASE,
)

log = logging.getLogger(__name__)


def import_tf1(
    checkpoint: PathLike, data: PathLike | None, out: PathLike, num_layers: int | None = None
) -> Path:
    """Sizes come from the checkpoint, and the vocabulary from the training text at `data`.

    `num_layers` is for a checkpoint whose layers share one cell. By default, it is the depth
    that fits the text best.
    """
    prefix = _find_prefix(Path(checkpoint).expanduser())
    config, weights = _read_checkpoint(prefix)
    log.info("Reading %s", prefix)
    corpus = find_corpus(Source.of(data))
    vocabulary, text, unigram = _read_text(corpus, weights)
    if num_layers not in (None, config.num_layers) and config.num_layers > 1:
        raise PtbError(f"{prefix} has {config.num_layers} layers of its own, not {num_layers}")
    depths = SHARED_DEPTHS if num_layers is None else (num_layers,)
    models = [(config, weights)]
    if config.num_layers == 1:
        models = [_stacked(config, weights, depth) for depth in depths]
    figures = [rough_perplexity(NumPyBackend(*model), text, 1) for model in models]
    best = int(np.argmin(figures)) if min(figures) < unigram else 0  # else the text tells nothing
    config, weights = models[best]
    if len(models) > 1:
        log.info("It has one cell; using %d layers of it (--num-layers)", config.num_layers)
    log.info(
        "Perplexity of the first %s training tokens: %.1f, where word frequencies give %.1f",
        *(f"{len(text):,}", figures[best], unigram),
    )
    if not figures[best] < unigram:
        log.warning(
            "That is no better than word frequencies. The checkpoint may be from before "
            "training, --data may not be the text that it was trained on, or its cell may have "
            "had a forget bias or another depth."
        )
    settings = {"vocab_size": len(vocabulary), "join_lines": False, "skip_boilerplate": False}
    manifest = Manifest.describe(config.model_copy(update=settings), "float32", vocabulary, corpus)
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
    """Accept the prefix, any one of its files, or the tutorial's `--save_path`."""
    if path.is_file() or _prefix_of(path).with_name(f"{_prefix_of(path).name}.index").is_file():
        return str(_prefix_of(path))
    # The tutorial's last save lies beside that folder, as `<save_path>-<step>`.
    path = path.resolve()
    beside = [
        p for p in path.parent.glob("*") if re.match(rf"{re.escape(path.name)}-\d+\b", p.name)
    ]
    files = [file for file in (*beside, *path.glob("*")) if file.is_file()]
    prefixes = {_prefix_of(file) for file in files if _CHECKPOINT_FILE.search(file.name)}
    steps = {p: int(step[1]) for p in prefixes if (step := re.search(r"-(\d+)$", p.name))}
    if steps or len(prefixes) == 1:
        return str(max(prefixes, key=lambda prefix: (steps.get(prefix, -1), prefix)))
    if not path.is_dir():
        raise PtbError(f"cannot read the TF1 checkpoint {path}: there is none")
    names = ", ".join(sorted(prefix.name for prefix in prefixes)) or "it has none"
    raise PtbError(f"name one checkpoint of those in {path}: {names}")


def _prefix_of(path: Path) -> Path:
    return Path(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path)))


def _stacked(config: Config, weights: Weights, depth: int) -> tuple[Config, Weights]:
    """Until November 2017, the tutorial's layers all shared the first one's cell."""
    config = make_config(config.model_dump() | {"num_layers": depth}, "--num-layers")
    names = weight_shapes(config, len(weights["embedding"]))
    return config, {name: weights[re.sub(r"^lstm\d+", "lstm0", name)] for name in names}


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


def _read_text(corpus: Corpus, weights: Weights) -> tuple[Vocabulary, Stream, float]:
    """The tutorial's vocabulary; the text's start; and what word frequencies score on that."""
    path, rows = corpus.files["train"][0], len(weights["embedding"])
    tokens = read_words(path)
    counts = collections.Counter(tokens)
    if len(counts) > rows:
        raise PtbError(
            f"the checkpoint has {rows:,} words and {path} has {len(counts):,}; "
            "give the --data that it was trained on"
        )
    if glued := [word for word in counts if EOS in word and word != EOS]:
        cause = (
            f"lines of {path} have no spaces at their ends, so the tutorial glued words across "
            f"them, as in {glued[0]}"
        )
        if EOS not in counts:
            raise PtbError(f"{cause}, and its model has no {EOS} to use; train anew")
        log.warning("The %s. Its splits are read so too, and typed text will score badly.", cause)
    if EOS not in counts:
        raise PtbError(f"{path} has no lines; give the --data that the checkpoint was trained on")
    if len(counts) < rows:
        log.info("The text has %d words, so %d rows were spare", len(counts), rows - len(counts))
    words = [*by_falling_count(counts), *(f"<spare{row}>" for row in range(len(counts), rows))]
    if UNK not in words:
        log.warning("The text has no %s; adding one that is next to impossible", UNK)
        words.append(UNK)
        weights["embedding"] = np.pad(weights["embedding"], [(0, 1), (0, 0)])
        weights["softmax_w"] = np.pad(weights["softmax_w"], [(0, 0), (0, 1)])
        bias = weights["softmax_b"]
        weights["softmax_b"] = np.append(bias, bias.min() + np.float32(UNSEEN_BIAS))
    vocabulary, start = Vocabulary(words), tokens[:CHECKED_TOKENS]
    if len(start) < 2:
        raise PtbError(f"{path} has no text")
    unigram = math.exp(-np.mean([math.log(counts[word] / len(tokens)) for word in start[1:]]))
    return vocabulary, Stream(encode_tokens([start]), vocabulary), unigram
