"""Writing a model for other runtimes: a SavedModel, or ONNX."""

import importlib.util
import shutil
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
import tensorflow as tf

from ptb.errors import PtbError
from ptb.files import PathLike, partial_name, writing_to
from ptb.graph.network import Network
from ptb.inference.model import Model, load
from ptb.model.state import state_shape

MAX_ONNX_BYTES = 2_000_000_000  # a protocol buffer ends at 2 GiB


class _TiedNetwork(Network):
    """The outputs are transposed. Converters would store a transposed embedding as a second one."""

    def logits(self, rows: tf.Tensor, sample: None = None) -> tf.Tensor:  # type: ignore[override]
        columns = tf.matmul(self.weights["embedding"], rows, transpose_b=True)
        return (tf.transpose(columns) + self.weights["softmax_b"]) / self.temperature


def export(
    run: PathLike | Model, out: PathLike, format: Literal["savedmodel", "onnx"] = "savedmodel"
) -> Path:
    """Write a run's model to a new or empty folder. `docs/interop.md` lists what it takes."""
    path, writers = Path(out).expanduser().resolve(), {"savedmodel": _save, "onnx": _convert}
    if format not in writers:
        raise PtbError(f"format is {format!r}, but should be 'savedmodel' or 'onnx'")
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise PtbError(f"{out} is not empty; choose a new folder")
    model = run if isinstance(run, Model) else load(run)
    partial = partial_name(path)
    with writing_to(path):
        try:
            partial.mkdir(parents=True)
            writers[format](model, partial)
            if path.exists():
                path.rmdir()  # Windows does not replace even an empty folder
            partial.replace(path)
        except tf.errors.OpError as error:
            raise OSError(" ".join(error.message.split())) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return path


def _network_of(model: Model) -> Network:
    """A copy, since `model.network` would move the caller's model to TensorFlow."""
    kind = _TiedNetwork if model.config.tied_size else Network
    return kind(model.config, model.backend.weights())


def _step(network: Network, state_name: str) -> tf.types.experimental.PolymorphicFunction:
    def step(ids: tf.Tensor, state: tf.Tensor) -> dict[str, tf.Tensor]:
        logits, state = network(ids[:, None], state)
        return {"log_probs": tf.nn.log_softmax(logits), state_name: state}

    state = tf.TensorSpec(state_shape(network.config, None), name="state")
    return tf.function(step, [tf.TensorSpec([None], tf.int32, "ids"), state], autograph=False)


def _convert(model: Model, folder: Path) -> None:
    if importlib.util.find_spec("tf2onnx") is None:
        raise PtbError("ONNX needs a further package: `pip install tf2onnx`")
    if (size := sum(weight.nbytes for weight in model.backend.weights().values())) > MAX_ONNX_BYTES:
        raise PtbError(
            f"the model has {size / 1e9:.1f} GB of weights, and an ONNX file holds under 2 GB; "
            "export it as a SavedModel"
        )
    import tf2onnx

    step = _step(_network_of(model), "next_state")
    onnx_model, _ = tf2onnx.convert.from_function(step, step.input_signature)
    (folder / "model.onnx").write_bytes(onnx_model.SerializeToString())
    _write_vocabulary(model, folder)


def _write_vocabulary(model: Model, folder: Path) -> list[Path]:
    files = {folder / name: content for name, content in model.vocabulary.files().items()}
    for path, content in files.items():
        path.write_bytes(content)
    return list(files)


def _save(model: Model, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        module, signatures = _serving_module(model, _write_vocabulary(model, Path(scratch)))
        tf.saved_model.save(module, str(folder), signatures)


def _serving_module(model: Model, assets: list[Path]) -> tuple[tf.Module, dict[str, object]]:
    network, vocabulary = _network_of(model), model.vocabulary
    module = tf.Module()
    module.weights = dict(network.weights)
    module.assets = [tf.saved_model.Asset(str(path)) for path in assets]
    pairs = tf.lookup.KeyValueTensorInitializer(vocabulary.words, np.arange(len(vocabulary)))
    module.table = tf.lookup.StaticHashTable(pairs, vocabulary.unk)

    start_id = vocabulary.ids[model.start_token]

    def encode(tokens: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"ids": tf.cast(module.table.lookup(tokens), tf.int32)}

    def token_log_probs(ids: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = tf.pad(ids, [[0, 0], [1, 0]], constant_values=start_id)[:, :-1]

        # A step at a time, since LiteRT cannot convert the arrays that `recur` fills.
        def body(t: tf.Tensor, found: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, ...]:
            forward = network.losses(inputs[:, t][:, None], ids[:, t][:, None], state)
            return t + 1, tf.concat([found, -forward.losses], 1), forward.state

        batch, length = tf.unstack(tf.shape(ids))
        start = 0, tf.zeros([batch, 0]), network.zero_state(batch)
        shapes = tuple(map(tf.TensorShape, ([], ids.shape, state_shape(model.config, None))))
        return {"log_probs": tf.while_loop(lambda t, *_: t < length, body, start, shapes)[1]}

    def initial_state(batch_size: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"state": network.zero_state(batch_size)}

    module.step = _step(network, "state")
    signatures = {"serving_default": module.step, "step": module.step}
    for function, specs in (
        (encode, [tf.TensorSpec(None, tf.string)]),
        (token_log_probs, [tf.TensorSpec([None, None], tf.int32)]),
        (initial_state, [tf.TensorSpec([], tf.int32)]),
    ):
        signatures[function.__name__] = tf.function(function, specs, autograph=False)
        setattr(module, function.__name__, signatures[function.__name__])
    return module, signatures
