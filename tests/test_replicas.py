import json
import re
import signal
import socket

import numpy as np
import pytest

import ptb
from ptb.run.folder import RunFolder
from tests.helpers import (
    MODERN,
    Command,
    last_state,
    train_arguments,
    train_tiny,
    wait_until,
    write_book,
)

SETTINGS = {
    "sgd": {"learning_rate": 0.5, "max_grad_norm": 1.5},
    "adamw": MODERN | {"sparse_from": 1},
}
TWO_DEVICES = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)"""
SLOW_STEPS = """
import time, ptb.training.display as p
p.ProgressDisplay.stepped = lambda _, step, *more: step > 60 and time.sleep(0.2)"""
SLOW_SAVES = """
import time, ptb.training.recorder as r
save = r.FolderRecorder.save
r.FolderRecorder.save = lambda self, progress: (time.sleep(1), save(self, progress))"""
DIVERGED_VALIDATION = """
import ptb.training.recorder as r
r.FolderRecorder.validate = lambda *_: float("inf")"""
# The last collective fails, as it may when the other worker leaves at once.
LOST_GOODBYE = """
import tensorflow as tf, ptb.training.replicas as r
leave = r.Replicas._leave
def leave_and_lose_the_last_reply(self):
    exchange = self._sum
    def lost(values):
        exchange(values)
        raise tf.errors.UnavailableError(None, None, "connection reset by peer")
    def first(values):
        self._sum = lost
        return exchange(values)
    self._sum = first
    leave(self)
r.Replicas._leave = leave_and_lose_the_last_reply"""


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    return {
        name: train_tiny(tmp_path_factory.mktemp(name), **s).run for name, s in SETTINGS.items()
    }


def assert_close(run, expected):
    actual = last_state(run)
    for name, array in last_state(expected).items():
        np.testing.assert_allclose(actual[name], array, atol=1e-4, rtol=0, err_msg=name)


def start_workers(folder, *extra, setup="", arguments=train_arguments, **settings):
    """Two on loopback. Each has its own folder, as on two hosts."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    return [
        Command(
            arguments(folder / f"run{index}", *extra, **settings),
            folder / f"log{index}",
            {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                ),
                "no_proxy": "127.0.0.1",
            },
            setup,
        )
        for index in range(2)
    ]


def assert_exit(workers, status=0):
    statuses = [worker.wait() for worker in workers]
    assert statuses == [status, status], [worker.output for worker in workers]


@pytest.mark.parametrize("optimizer", SETTINGS)
def test_two_devices_equal_one(optimizer, one_device, tmp_path):
    arguments = train_arguments(tmp_path / "run", **SETTINGS[optimizer])
    command = Command(arguments, tmp_path / "log", setup=TWO_DEVICES)
    assert command.wait() == 0, command.output
    assert "2 replicas" in command.output
    assert_close(tmp_path / "run", one_device[optimizer])


@pytest.mark.parametrize("optimizer", SETTINGS)
def test_two_workers_equal_one(optimizer, one_device, tmp_path):
    assert_exit(start_workers(tmp_path, **SETTINGS[optimizer]))
    assert_close(tmp_path / "run0", one_device[optimizer])
    assert not (tmp_path / "run1").exists()


def test_two_workers_share_a_plan_and_its_subwords(tmp_path):
    book, settings = write_book(tmp_path / "book.txt"), {"hidden_size": 8, "max_max_epoch": 1}

    def arguments(out):
        return [
            "train",
            "--data",
            book,
            "--out",
            out,
            *(f"--set={k}={v}" for k, v in settings.items()),
        ]

    assert_exit(start_workers(tmp_path, arguments=arguments))
    assert ptb.load(tmp_path / "run0").evaluate().bits_per_byte < 3


def test_as_many_devices_as_divide_the_batch(tmp_path):
    arguments = train_arguments(tmp_path / "run", "--max-steps", 1)
    command = Command(arguments, tmp_path / "log", setup=TWO_DEVICES.replace("* 2", "* 3"))
    assert command.wait() == 0, command.output
    assert "Using 2 of 3 devices" in command.output


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_worker_stops_the_other_and_the_run_resumes(victim, one_device, tmp_path):
    workers = start_workers(tmp_path, setup=SLOW_STEPS, **SETTINGS["sgd"])
    wait_until(lambda: "Epoch" in workers[0].output)
    workers[victim].send(signal.SIGKILL)
    survivor = workers[1 - victim]
    assert survivor.wait(120) == 2, survivor.output
    assert "lost contact" in survivor.output

    if victim:
        assert_exit(start_workers(tmp_path, **SETTINGS["sgd"]))
    else:
        train_tiny(tmp_path / "run0", **SETTINGS["sgd"])
    assert_close(tmp_path / "run0", one_device["sgd"])


def test_sigterm_on_one_worker_saves_and_stops_both(tmp_path):
    workers = start_workers(tmp_path, setup=SLOW_STEPS + SLOW_SAVES + LOST_GOODBYE)
    wait_until(lambda: "Epoch" in workers[0].output)
    workers[1].send(signal.SIGTERM)
    workers[1].wait()
    saved_when_it_left = RunFolder(tmp_path / "run0").state_files()[0]
    assert_exit(workers, 128 + signal.SIGTERM)
    step = int(saved_when_it_left.stem.removeprefix("state-"))
    assert all(f"Stopped and saved at step {step}." in worker.output for worker in workers)


@pytest.mark.parametrize(
    "fault", [{"learning_rate": 1e6}, {"setup": DIVERGED_VALIDATION}], ids=["step", "validation"]
)
def test_both_workers_report_divergence(fault, tmp_path):
    workers = start_workers(tmp_path, **fault)
    assert_exit(workers, 2)
    first, second = (re.findall(r"diverged at step .*\)", worker.output) for worker in workers)
    assert first == second != []


@pytest.mark.parametrize(
    ("job", "cause"),
    [("worker", "does not divide among 3"), ("ps", "TF_CONFIG")],
)
def test_refused_before_any_connection(job, cause, tmp_path, monkeypatch):
    cluster = {job: [f"127.0.0.1:{port}" for port in (1, 2, 3)]}
    settings = {"cluster": cluster, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(settings))
    with pytest.raises(ptb.PtbError, match=cause):
        train_tiny(tmp_path / "run")
