"""Setting TensorFlow's runtime up, before its first use in a process."""

import logging
import os
import platform
import shutil

from ptb.errors import PtbError

# XLA frees tens of megabytes after each step, which the next would fault in again, page by page.
POOL_LIMIT = "TF_CPU_BFC_MEM_LIMIT_IN_MB"
POOL_SETTINGS = {"TF_CPU_ALLOCATOR_USE_BFC": "true", POOL_LIMIT: str(2**22)}
# Left alone, XLA uses half the width of AVX-512.
XLA_SETTINGS = {"XLA_FLAGS": "--xla_cpu_prefer_vector_width=512"}

log = logging.getLogger(__name__)
_owner: int | None = None  # the process in which the runtime started


def claim_runtime(start: bool = True) -> None:
    """Call before computing. `start` is false for workers, whose strategy must start it."""
    global _owner
    if _owner is None:
        _set_up(start)
        _owner = os.getpid()
    elif _owner != os.getpid():
        raise PtbError(
            "TensorFlow would hang in a forked process; start workers with "
            '`multiprocessing.get_context("spawn")`, and load the model in each'
        )


def hide_gpus() -> None:
    import tensorflow as tf

    try:
        tf.config.set_visible_devices([], "GPU")
    except RuntimeError:
        raise PtbError("num_gpus is 0, but TensorFlow has already started on a GPU") from None


def _set_up(start: bool) -> None:
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    tf.config.experimental.enable_tensor_float_32_execution(False)  # it keeps 10 bits of 23
    try:
        if gpus and platform.system() == "Darwin":
            tf.config.set_visible_devices([], "GPU")
            log.warning("tensorflow-metal has no XLA, so the CPU is used")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    except RuntimeError, ValueError:
        pass  # the caller's own code has started or set up the devices
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not gpus and not hidden and shutil.which("nvidia-smi"):
        log.warning(
            "There is an NVIDIA driver, but TensorFlow finds no usable GPU, so the CPU is used. "
            "On Linux, `pip install '.[cuda]'` adds its libraries; TF_CPP_MIN_LOG_LEVEL=0 says why."
        )
    if start:
        settings = POOL_SETTINGS | XLA_SETTINGS
        added = {name: value for name, value in settings.items() if name not in os.environ}
        os.environ.update(added)
        # The first compiled function starts the devices, and makes XLA read its flags.
        tf.function(lambda: tf.constant(0), jit_compile=True, autograph=False)()
        for name in added:
            del os.environ[name]
