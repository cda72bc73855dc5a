"""What `precision: auto` comes to on this machine."""

import os
import re
from pathlib import Path

import tensorflow as tf

from ptb.config import Config, Precision

CPU_INFO = Path("/proc/cpuinfo")


def choose_precision(config: Config) -> Precision:
    """bfloat16 only where it is native: emulated, it is slower than float32."""
    if config.precision != "auto":
        return config.precision
    return "bfloat16" if _has_native_bfloat16() else "float32"


def _has_native_bfloat16() -> bool:
    if gpus := tf.config.get_visible_devices("GPU"):
        details = (tf.config.experimental.get_device_details(gpu) for gpu in gpus)
        return all(detail.get("compute_capability", (0, 0)) >= (8, 0) for detail in details)
    held_to = re.search(r"--xla_cpu_max_isa=(\w+)", os.environ.get("XLA_FLAGS", ""))
    if held_to and not re.search("BF16|AMX|FP16", held_to[1], re.IGNORECASE):
        return False
    return CPU_INFO.is_file() and "avx512_bf16" in CPU_INFO.read_text()
