"""Data parallelism: over the workers of `TF_CONFIG`, over local devices, or not at all."""

import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import tensorflow as tf

from ptb.errors import PtbError
from ptb.model.network import compiled


class Replicas:
    """Each replica takes its rows of the global batch. Afterwards all hold the same results."""

    def __init__(self, batch_size: int) -> None:
        self.workers = _count_workers()
        _check_divides(batch_size, self.workers)
        if self.workers > 1:
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        if self.workers == 1 and len(devices) > 1:
            self.strategy = tf.distribute.MirroredStrategy([device.name for device in devices])
        elif self.workers == 1:
            self.strategy = tf.distribute.get_strategy()
        self.count: int = self.strategy.num_replicas_in_sync
        _check_divides(batch_size, self.count)
        self.is_chief: bool = self.workers == 1 or self.strategy.extended.should_checkpoint
        self.description: str = devices[0].device_type
        if self.count > 1:
            self.description += f", {self.count} replicas"
        if self.workers > 1:
            self.description += f" on {self.workers} workers"

    def compile_part(self, function: Callable[..., Any]) -> Any:
        """Collectives do not compile under XLA, so with replicas the parts between them do."""
        return function if self.count == 1 else compiled(function)

    def compile_step(self, step: Callable[..., Any]) -> Any:
        if self.count == 1:
            return compiled(step)

        def on_every_replica(*args: Any) -> Any:
            return self.strategy.experimental_local_results(self.strategy.run(step, args))[0]

        return tf.function(on_every_replica, autograph=False)

    # Within a step

    def index(self) -> tf.Tensor:
        if self.count == 1:
            return tf.constant(0)
        return tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.int32)

    def own_rows(self, values: tf.Tensor, axis: int = 0) -> tf.Tensor:
        if self.count == 1:
            return values
        rows = values.shape[axis] // self.count
        return tf.gather(values, self.index() * rows + tf.range(rows), axis=axis)

    def all_rows(self, values: tf.Tensor, axis: int = 0) -> tf.Tensor:
        if self.count == 1:
            return values
        return tf.distribute.get_replica_context().all_gather(values, axis)

    def total(self, values: dict[str, Any]) -> dict[str, Any]:
        """Sums over the replicas. Sparse gradients are joined, their rows left unmerged."""
        if self.count == 1:
            return values
        sparse = {
            name: tf.IndexedSlices(self.all_rows(v.values), self.all_rows(v.indices), v.dense_shape)
            for name, v in values.items()
            if isinstance(v, tf.IndexedSlices)
        }
        dense = {name: value for name, value in values.items() if name not in sparse}
        return dict(tf.distribute.get_replica_context().all_reduce("SUM", dense)) | sparse

    # Between steps

    def from_chief(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The chief's arrays, on every worker. What the others pass is ignored."""
        if self.workers == 1:
            return arrays
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **(arrays if self.is_chief else {}))
        content = buffer.getvalue()
        size = int(self._chiefs(np.array([len(content)], np.int64))[0])
        words = np.frombuffer(content.ljust(size + -size % 8, b"\0"), np.int64)
        return dict(np.load(io.BytesIO(self._chiefs(words).tobytes()[:size])))

    def leave_together(self) -> None:
        """Wait until every worker has done its work. Each calls this once, before it leaves.

        A collective can end on one worker while its last reply to another is still unsent, and
        leaving loses that reply. So the last collective is a spare one, which is free to fail.
        """
        if self.workers > 1:
            self._chiefs(np.zeros(1, np.int64))
            with suppress(tf.errors.OpError):
                self._chiefs(np.zeros(1, np.int64))

    def _chiefs(self, values: np.ndarray) -> np.ndarray:
        """A broadcast, as a sum to which only replica 0 gives anything."""
        shares = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(values * (context.replica_id_in_sync_group == 0))
        )
        return np.asarray(self.strategy.reduce("SUM", shares, axis=None))

    @contextmanager
    def watching_workers(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            if self.workers == 1 or isinstance(error, tf.errors.ResourceExhaustedError):
                raise
            raise PtbError(
                f"lost contact with another worker ({type(error).__name__}); "
                "start the same commands again to resume"
            ) from error


def _count_workers() -> int:
    try:
        settings = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not settings:
            return 1
        cluster, task = settings["cluster"], settings["task"]
        if set(cluster) - {"chief", "worker"} or not 0 <= task["index"] < len(
            cluster[task["type"]]
        ):
            raise ValueError("the task must be one of the cluster's chief or worker jobs")
        return sum(map(len, cluster.values()))
    except (ValueError, KeyError, TypeError) as error:
        raise PtbError(
            f"TF_CONFIG is not valid ({error!r}); it should read like "
            '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, '
            '"task": {"type": "worker", "index": 0}}'
        ) from None


def _check_divides(batch_size: int, replicas: int) -> None:
    if batch_size % replicas:
        raise PtbError(
            f"batch_size {batch_size} does not divide among {replicas} replicas; "
            f"use a multiple of {replicas}"
        )
