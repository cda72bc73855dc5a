"""Sharing NumPy's work among the cores.

NumPy's own passes use one core, and the threads of its matrix library would fight ours. So that
library is held to one thread for products of several rows, and the work is divided here.
"""

import collections
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import threadpoolctl

CORES = min(os.process_cpu_count() or 1, 8)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """threadpoolctl lets only one thread set OpenBLAS, so each undoes its own setting.

    For the same reason, `in_parallel` and `overlapped` hold this on their helpers' behalf.
    """
    settings = [(library, library.get_num_threads()) for library in _blas_libraries()]
    changed = [(library, threads) for library, threads in settings if threads != 1]
    for library, _ in changed:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, threads in changed:
            library.set_num_threads(threads)


@functools.cache
def _blas_libraries() -> list[threadpoolctl.LibController]:
    return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(CORES - 1, 1), "ptb")


if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


class _Job[Item, Result]:
    """Offered to the helpers. Whoever wants its result does it, if no helper has begun."""

    def __init__(self, function: Callable[[Item], Result], item: Item) -> None:
        self._work = functools.partial(function, item)
        self._future: Future[Result] = _helpers().submit(self._work)

    def take_back(self) -> bool:
        if not self._future.cancel():
            return False
        self._future = Future()
        self._future.set_result(self._work())
        return True

    def done(self) -> bool:
        return self._future.done()

    def result(self) -> Result:
        self.take_back()
        return self._future.result()


def in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    with one_blas_thread():
        jobs = [_Job(function, item) for item in items[1:]]
        return [function(items[0]), *(job.result() for job in jobs)]


def overlapped[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map`, in which helpers apply the function while this thread makes the next items."""
    jobs: collections.deque[_Job[Item, Result]] = collections.deque()

    def oldest_result() -> Result:
        while not jobs[0].done() and any(job.take_back() for job in reversed(jobs)):
            pass  # to work on a later job is better than to wait
        return jobs.popleft().result()

    with one_blas_thread():
        for item in items:
            jobs.append(_Job(function, item))
            while jobs and (jobs[0].done() or len(jobs) > 3 * CORES):
                yield oldest_result()
        while jobs:
            yield oldest_result()


def shares(count: int, parts: int) -> list[slice]:
    """0 to `count`, in at most so many slices of about one size."""
    size = max(-(-count // max(parts, 1)), 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
