"""Process-wide allocator settings. The command applies them; importing the library does not."""

import ctypes
import mmap
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from malloc.h
HEAP_BYTES = 2**30


def tune_allocator() -> None:
    """Make glibc keep freed memory, in huge pages. Call it before TensorFlow runs anything.

    XLA allocates and frees tens of megabytes in each step. By default they go back to the system,
    and the next step faults them in again, page by page. Without glibc this does nothing.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for setting, value in ((M_MMAP_MAX, 0), (M_ARENA_MAX, 1), (M_TRIM_THRESHOLD, 2**31 - 1)):
        libc.mallopt(setting, value)

    # Stretch the heap and mark it for huge pages. It takes no memory until it is used.
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(HEAP_BYTES)):
        page_start = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(page_start, ctypes.c_size_t(HEAP_BYTES), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
