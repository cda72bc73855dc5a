"""What a training state holds beside the weights. All of it starts at zero."""

import numpy as np

from ptb.config import Config
from ptb.model.state import state_shape
from ptb.model.weights import weight_shapes
from ptb.run.archive import Arrays, Shapes
from ptb.run.folder import CARRIED

MOMENTS = {"sgd": (), "adamw": ("mean", "square")}  # running means, kept for each weight


def slot_shapes(config: Config, weights: Shapes) -> Shapes:
    moments = MOMENTS[config.optimizer]
    return {f"{moment}/{name}": shape for moment in moments for name, shape in weights.items()}


def running_shapes(config: Config, vocab_size: int) -> Shapes:
    slots = slot_shapes(config, weight_shapes(config, vocab_size))
    return {**slots, CARRIED: state_shape(config, config.batch_size)}


def first_arrays(config: Config, weights: Arrays) -> Arrays:
    shapes = running_shapes(config, len(weights["embedding"]))
    return weights | {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
