"""Starting TensorFlow for a command: quietly, and with the process set up for speed."""

import gc
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from ptb.errors import PtbError
from ptb.runtime import POOL_SETTINGS


def start_tensorflow() -> None:
    if "tensorflow" in sys.modules:
        return
    for name, value in POOL_SETTINGS.items():
        os.environ.setdefault(name, value)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # failures still arrive as exceptions
    gc.disable()  # the import makes half a million lasting objects: spare them the collector
    try:
        with quiet_stderr():
            import tensorflow as tf

            tf.config.list_physical_devices()
    finally:
        gc.freeze()
        gc.enable()
    if not _log_is_wanted():
        tf.get_logger().setLevel(logging.ERROR)


@contextmanager
def quiet_stderr() -> Iterator[None]:
    """Some of TensorFlow's lines ignore its settings. They are shown only if it then fails."""
    if _log_is_wanted():
        yield
        return
    real_stderr = os.dup(2)
    with tempfile.TemporaryFile() as chatter:
        os.dup2(chatter.fileno(), 2)
        try:
            yield
        except Exception as error:
            if not isinstance(error, PtbError):
                chatter.seek(0)
                os.write(real_stderr, chatter.read())
            raise
        finally:
            os.dup2(real_stderr, 2)
            os.close(real_stderr)


def _log_is_wanted() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") in ("0", "1")
