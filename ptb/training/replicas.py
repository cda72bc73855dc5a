"""Data parallelism: over the workers of `TF_CONFIG`, over local devices, or not at all."""

import io
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import tensorflow as tf

from ptb.config import Config
from ptb.errors import DivergedError, Interrupted, PtbError
from ptb.graph.network import compiled
from ptb.run.archive import Arrays
from ptb.runtime import claim_runtime, hide_gpus
from ptb.training.step import Figures, Step, Window

log = logging.getLogger(__name__)


class Replicas:
    def __init__(self, batch_size: int, most_devices: int | None = None) -> None:
        self.workers = _count_workers()
        _check_divides(batch_size, self.workers)
        if most_devices == 0:
            hide_gpus()
        claim_runtime(start=self.workers == 1)
        if self.workers > 1:
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        wanted = min(len(devices), most_devices or len(devices))
        used = max(count for count in range(1, wanted + 1) if batch_size % count == 0)
        if self.workers == 1 and used < (most_devices or wanted):
            log.warning("Using %d of %d devices, for a batch of %d", used, len(devices), batch_size)
        if self.workers == 1 and used > 1:
            self.strategy = tf.distribute.MirroredStrategy([d.name for d in devices[:used]])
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

    def make_step(self, config: Config, precision: str, arrays: Arrays) -> Step:
        with self.strategy.scope():
            return (Step if self.count == 1 else ReplicatedStep)(config, precision, arrays)

    def any(self, wish: bool) -> bool:
        """Whether any worker has the wish."""
        return wish if self.workers == 1 else bool(self._sum(np.array([wish], np.int64))[0])

    def chiefs_figure(self, figure: float) -> float:
        return float(self.from_chief({"figure": np.array(figure)})["figure"])

    def from_chief(self, arrays: Arrays) -> Arrays:
        """The chief's arrays, on every worker. What the others pass is ignored."""
        if self.workers == 1:
            return arrays
        buffer = io.BytesIO()
        if self.is_chief:  # the others add zeros
            np.savez(buffer, allow_pickle=False, **arrays)
        content = buffer.getvalue()
        size = int(self._sum(np.array([len(content)], np.int64))[0])
        words = np.frombuffer(content.ljust(size + -size % 8, b"\0"), np.int64)
        return dict(np.load(io.BytesIO(self._sum(words).tobytes()[:size])))

    @contextmanager
    def together(self) -> Iterator[None]:
        """Work that all workers leave at once, and that ends with a message if one is lost."""
        try:
            try:
                yield
            except Interrupted, DivergedError:
                self._leave()
                raise
            self._leave()
        except tf.errors.OpError as error:
            if self.workers == 1 or isinstance(error, tf.errors.ResourceExhaustedError):
                raise
            raise PtbError(
                f"lost contact with another worker ({type(error).__name__}); "
                "start the same commands again to resume"
            ) from error

    def _leave(self) -> None:
        """Wait until every worker has done its work.

        A collective can end on one worker while its last reply to another is still unsent, and
        leaving loses that reply. So the last collective is a spare one, which is free to fail.
        """
        self.any(False)
        with suppress(tf.errors.OpError):
            self.any(False)

    def _sum(self, values: np.ndarray) -> np.ndarray:
        """Over the workers, each of which speaks through its first replica."""
        each = self.count // self.workers
        shares = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(values * (context.replica_id_in_sync_group % each == 0))
        )
        return np.asarray(self.strategy.reduce("SUM", shares, axis=None))


class ReplicatedStep(Step):
    """Each replica takes its rows of the batch. Afterwards all hold the same results."""

    def __init__(self, config: Config, precision: str, arrays: Arrays) -> None:
        super().__init__(config, precision, arrays)
        # Collectives do not compile under XLA, so the parts between them do.
        self._differentiate, self._update = compiled(self.differentiate), compiled(self.update)
        strategy = tf.distribute.get_strategy()
        self._compiled = tf.function(
            lambda *args: strategy.experimental_local_results(strategy.run(self.learn, args))[0],
            autograph=False,
        )

    def learn(self, window: Window, state: tf.Tensor) -> tuple[Figures, tf.Tensor]:
        context = tf.distribute.get_replica_context()
        replica, join = context.replica_id_in_sync_group, context.all_gather
        count = self.config.batch_size // context.num_replicas_in_sync
        rows = tf.cast(replica, tf.int32) * count + tf.range(count)
        inputs, targets = tf.gather(window.inputs, rows), tf.gather(window.targets, rows)
        own = window._replace(inputs=inputs, targets=targets)
        cost, gradients, state = self._differentiate(own, tf.gather(state, rows, axis=2), replica)
        # A sparse gradient's rows are joined and left unmerged, as on one device.
        sparse = {
            name: tf.IndexedSlices(join(g.values, 0), join(g.indices, 0), g.dense_shape)
            for name, g in gradients.items()
            if isinstance(g, tf.IndexedSlices)
        }
        dense = {name: g for name, g in gradients.items() if name not in sparse}
        cost, dense = context.all_reduce("SUM", (cost, dense))
        return Figures(cost, self._update(window, dense | sparse)), join(state, 2)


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
