"""Starting TensorFlow for a command: quietly, and with the process set up for speed."""

import gc
import logging
import os
import sys
import tempfile

from ptb.runtime import POOL_SETTINGS


def start_tensorflow() -> None:
    if "tensorflow" in sys.modules:
        return
    for name, value in POOL_SETTINGS.items():
        os.environ.setdefault(name, value)
    # Failures still arrive as exceptions.
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") in ("0", "1"):
        return  # the user wants TensorFlow's log
    # Some start-up lines ignore that setting, so hold descriptor 2 back until the import is done.
    real_stderr = os.dup(2)
    with tempfile.TemporaryFile() as chatter:
        os.dup2(chatter.fileno(), 2)
        gc.disable()  # the import makes half a million lasting objects: spare them the collector
        try:
            import tensorflow as tf

            tf.config.list_physical_devices()
        except Exception:
            chatter.seek(0)
            os.write(real_stderr, chatter.read())
            raise
        finally:
            gc.freeze()
            gc.enable()
            os.dup2(real_stderr, 2)
            os.close(real_stderr)
    tf.get_logger().setLevel(logging.ERROR)
