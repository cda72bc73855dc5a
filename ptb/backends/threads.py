"""Sharing NumPy's work among the cores.

NumPy's own passes use one core, and the threads of its matrix library would fight ours. So that
library is held to one thread for products of several rows, and the work is divided here.
"""

import collections
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import threadpoolctl

CORES = min(os.process_cpu_count() or 1, 8)


class _OneBlasThread:
    """A context that any thread may enter. The caller's setting returns when the last leaves."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._settings: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._settings = [library.get_num_threads() for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, threads in zip(_blas_libraries(), self._settings, strict=True):
                    library.set_num_threads(threads)

    def reset(self) -> None:
        self._lock, self._users = threading.Lock(), 0


one_blas_thread = _OneBlasThread()


@functools.cache
def _blas_libraries() -> list[threadpoolctl.LibController]:
    return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(CORES - 1, 1), "ptb")


if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)
    os.register_at_fork(after_in_child=one_blas_thread.reset)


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
