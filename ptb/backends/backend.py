"""What scoring and generating need of a model, and the choice of who provides it."""

from typing import Literal, Protocol

import numpy as np

from ptb.backends.on_numpy import NumPyBackend
from ptb.config import Config
from ptb.errors import PtbError
from ptb.model.equations import Activations
from ptb.model.state import State
from ptb.model.weights import Weights

type BackendName = Literal["numpy", "tensorflow"]


class Backend(Protocol):
    config: Config
    vocab_size: int

    def run(self, ids: np.ndarray, state: State) -> Activations:
        """Read `[steps, batch]` ids."""

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """`[rows, vocab]`, from `[rows, width]` outputs. The caller may overwrite them."""

    def losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's loss in nats, for which the logits need not all be held at once."""

    def weights(self) -> Weights: ...


def make_backend(name: BackendName, config: Config, weights: Weights) -> Backend:
    if name == "numpy":
        return NumPyBackend(config, weights)
    if name != "tensorflow":
        raise PtbError(f"backend is {name!r}, but should be 'numpy' or 'tensorflow'")
    from ptb.backends.on_tensorflow import TensorFlowBackend
    from ptb.graph.network import Network

    return TensorFlowBackend(Network(config, weights))
