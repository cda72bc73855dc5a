"""Keeping XLA's scratch memory between steps.

XLA allocates and frees tens of megabytes in each step. By default they go back to the system,
and the next step faults them in again, page by page.
"""

import ctypes
import mmap
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

POOL_SETTINGS = {"TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_CPU_BFC_MEM_LIMIT_IN_MB": str(2**22)}
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from malloc.h
HEAP_BYTES = 2**31 - 2**24  # just under the highest trim threshold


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


def use_huge_pages() -> None:
    """Serve all memory from one heap of huge pages. This lasts, so only the command does it."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for setting, value in ((M_MMAP_MAX, 0), (M_ARENA_MAX, 1), (M_TRIM_THRESHOLD, 2**31 - 1)):
        libc.mallopt(setting, value)

    # Stretch the heap and mark it. It takes no memory until it is used.
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(HEAP_BYTES)):
        page_start = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(page_start, ctypes.c_size_t(HEAP_BYTES), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
