"""A Penn Treebank LSTM language model on TensorFlow 2.

Names load on first use, so `import ptb` is instant and does not import TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ptb.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from ptb import loss as loss
    from ptb import reader as reader
    from ptb.config import Config as Config
    from ptb.errors import PtbError as PtbError
    from ptb.figures.comparison import plot as plot
    from ptb.inference.evaluation import evaluate as evaluate
    from ptb.inference.explanation import explain_untrained as explain_untrained
    from ptb.inference.model import Model as Model
    from ptb.inference.model import load as load
    from ptb.interop.export import export as export
    from ptb.interop.tf1 import import_tf1 as import_tf1
    from ptb.model.cells import cell as cell
    from ptb.reader.download import download as download
    from ptb.training.observer import Observer as Observer
    from ptb.training.train import train as train

_HOMES = {
    "Config": "config",
    "Model": "inference.model",
    "Observer": "training.observer",
    "PtbError": "errors",
    "cell": "model.cells",
    "download": "reader.download",
    "evaluate": "inference.evaluation",
    "explain_untrained": "inference.explanation",
    "export": "interop.export",
    "import_tf1": "interop.tf1",
    "load": "inference.model",
    "plot": "figures.comparison",
    "train": "training.train",
}
__all__ = ["loss", "reader"]
__all__.extend(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("loss", "reader"):
        return importlib.import_module(f"ptb.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"ptb.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'ptb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
