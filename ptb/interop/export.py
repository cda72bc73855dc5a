"""Writing a SavedModel that needs TensorFlow alone."""

import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

from ptb.errors import PtbError
from ptb.files import PathLike, partial_name, writing_to
from ptb.inference.model import Model, load
from ptb.model.cost import log_probabilities, token_losses


def export(run: PathLike | Model, out: PathLike) -> Path:
    """Write a run's model to a new or empty folder. `docs/interop.md` lists the signatures."""
    path = Path(out).expanduser().resolve()
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise PtbError(f"{out} is not empty; choose a new folder")
    model = run if isinstance(run, Model) else load(run)
    partial = partial_name(path)
    with writing_to(path), tempfile.TemporaryDirectory() as scratch:
        vocabulary_file = Path(scratch, "vocab.txt")
        vocabulary_file.write_bytes(model.vocabulary.to_text().encode())
        module, signatures = _serving_module(model, vocabulary_file)
        try:
            partial.mkdir(parents=True)
            tf.saved_model.save(module, str(partial), signatures)
            partial.replace(path)
        except tf.errors.OpError as error:
            raise OSError(" ".join(error.message.split())) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return path


def _serving_module(model: Model, vocabulary_file: Path) -> tuple[tf.Module, dict[str, object]]:
    network, vocabulary, config = model.network, model.vocabulary, model.config
    module = tf.Module()
    module.weights = dict(network.weights)
    module.vocabulary_file = tf.saved_model.Asset(str(vocabulary_file))
    pairs = tf.lookup.KeyValueTensorInitializer(vocabulary.words, tf.range(len(vocabulary)))
    module.table = tf.lookup.StaticHashTable(pairs, vocabulary.unk)

    def encode(tokens: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"ids": module.table.lookup(tokens)}

    def token_log_probs(ids: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = tf.pad(ids, [[0, 0], [1, 0]], constant_values=vocabulary.eos)[:, :-1]
        logits, _ = network(inputs, network.zero_state(tf.shape(ids)[0]))
        return {"log_probs": -token_losses(logits, ids)}

    def initial_state(batch_size: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"state": network.zero_state(batch_size)}

    def step(ids: tf.Tensor, state: tf.Tensor) -> dict[str, tf.Tensor]:
        logits, state = network(ids[:, None], state)
        return {"log_probs": log_probabilities(logits), "state": state}

    state = tf.TensorSpec([config.num_layers, 2, None, config.hidden_size], tf.float32)
    signatures: dict[str, object] = {}
    for function, specs in (
        (encode, [tf.TensorSpec(None, tf.string)]),
        (token_log_probs, [tf.TensorSpec([None, None], tf.int32)]),
        (initial_state, [tf.TensorSpec([], tf.int32)]),
        (step, [tf.TensorSpec([None], tf.int32), state]),
    ):
        signatures[function.__name__] = tf.function(function, specs, autograph=False)
        setattr(module, function.__name__, signatures[function.__name__])
    return module, signatures
