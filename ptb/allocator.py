"""Keeping XLA's scratch memory between steps.

XLA allocates and frees tens of megabytes in each step. By default they go back to the system,
and the next step faults them in again, page by page.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

POOL_SETTINGS = {"TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_CPU_BFC_MEM_LIMIT_IN_MB": str(2**22)}


@contextmanager
def pooled_tensors() -> Iterator[None]:
    """If TensorFlow's runtime starts in here, it pools CPU memory as it does a GPU's."""
    added = {name: value for name, value in POOL_SETTINGS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
