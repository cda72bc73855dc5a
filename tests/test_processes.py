"""Processes, and other people's machines. A part that this machine lacks has a stand-in."""

import errno
import gc
import os
import pty
import shutil
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import filelock
import pytest
import tensorflow as tf

import ptb
from ptb import files, runtime
from ptb.config import load_config
from ptb.model import memory
from tests.helpers import (
    DROPOUT,
    ROOT,
    Command,
    assert_same_run,
    contents,
    python,
    train_arguments,
    train_tiny,
    wait_until,
    write_zero_run,
)

PTB = [sys.executable, "-m", "ptb"]
NOHUP = """
import os, signal, ptb.training.display as d
signal.signal(signal.SIGHUP, signal.SIG_IGN)
d.ProgressDisplay.stepped = lambda *_: os.kill(os.getpid(), signal.SIGHUP)"""
SLOW_ENCODING = """
import time, ptb.reader.encoding as e
e.CACHE_FROM_BYTES, e._write_codes = 0, lambda *_: time.sleep(60)"""


def refuse_locks(monkeypatch, number):
    def acquire(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(filelock.FileLock, "acquire", acquire)


def test_a_closed_pipe_saves_the_work(trained, tmp_path):
    class Gone(ptb.Observer):
        def stepped(self, step, *_):
            if step >= 55:
                raise BrokenPipeError(errno.EPIPE, "Broken pipe")

    with pytest.raises(KeyboardInterrupt, match="saved at step 55"):
        train_tiny(tmp_path / "run", observer=Gone(), **DROPOUT)
    assert_same_run(train_tiny(tmp_path / "run", **DROPOUT).run, trained)


def test_training_goes_on_under_nohup(tmp_path):
    setup = NOHUP
    command = Command(train_arguments(tmp_path / "run"), tmp_path / "log", setup=setup)
    assert command.wait() == 0, command.output


def test_sigterm_while_encoding_leaves_no_partial_file(tmp_path):
    env = {"PTB_CACHE": str(cache := tmp_path / "cache")}
    command = Command(train_arguments(tmp_path / "run"), tmp_path / "log", env, SLOW_ENCODING)
    wait_until(lambda: list(cache.rglob("*partial")))
    command.send(signal.SIGTERM)
    assert command.wait() == 128 + signal.SIGTERM
    assert contents(cache) == {}


def test_a_read_only_run_gives_its_result(trained, stopped, tmp_path, monkeypatch):
    run = shutil.copytree(trained, tmp_path / "run")
    refuse_locks(monkeypatch, errno.EROFS)
    monkeypatch.setattr(files, "partial_name", None)  # any write would fail
    assert train_tiny(run, **DROPOUT).test_perplexity < 10
    with pytest.raises(ptb.PtbError, match="cannot write"):
        train_tiny(stopped, **DROPOUT)


def test_a_file_system_without_locks(tmp_path, monkeypatch, caplog):
    refuse_locks(monkeypatch, errno.ENOLCK)
    assert train_tiny(tmp_path / "run", max_steps=0).step == 0
    assert "cannot be locked" in caplog.text


def test_running_out_of_memory_gets_a_message(tmp_path):
    arguments = train_arguments(tmp_path / "run", hidden_size=1500, num_layers=2)
    setup = "import ptb.model.memory as m; m.estimate_bytes = lambda *_: 0"
    command = Command(arguments, tmp_path / "log", {runtime.POOL_LIMIT: "200"}, setup)
    assert command.wait() == 2, command.output
    assert "error: out of memory; lower batch_size" in command.output


def test_a_model_beyond_tensorflows_pool_is_refused_before_xla_can_crash(tmp_path, monkeypatch):
    monkeypatch.setenv(runtime.POOL_LIMIT, "200")
    with pytest.raises(ptb.PtbError, match=r"out of memory.*MEM_LIMIT_IN_MB allows 0\.2 GB"):
        train_tiny(tmp_path / "run", hidden_size=1500, num_layers=2, precision="bfloat16")


def test_the_memory_check_knows_sampling_and_old_containers(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CONTAINER_LIMITS", ["/nothing", limit := tmp_path / "limit"])
    limit.write_text("8000000000\n")
    memory.check_fits(load_config("quick"), 800_000)
    with pytest.raises(ptb.PtbError, match=r"has 8\.0 GB"):
        memory.check_fits(load_config("quick", {"sampled_words": 0}), 800_000)


def test_a_forked_worker_on_tensorflow_is_told_of_spawn(trained, monkeypatch):
    model = ptb.load(trained, backend="tensorflow")
    monkeypatch.setattr(runtime, "_owner", os.getppid())
    for call in (model.score, model.predict, model.generate, lambda _: model.evaluate()):
        with pytest.raises(ptb.PtbError, match="spawn"):
            call("the")


def test_a_model_is_freed(trained):
    model = ptb.load(trained)
    model.score("the fox")
    weight = weakref.ref(model.backend.weights()["embedding"])
    del model
    gc.collect()
    assert weight() is None


def test_closed_streams_and_an_early_ctrl_c(zero):
    command = f"echo w1 | {' '.join(PTB)} score {zero}"
    table = subprocess.run(f"{command} 2>&-", shell=True, capture_output=True, check=True).stdout
    assert len(table.splitlines()) == 2
    early = (
        "import sys; sys.addaudithook(lambda e, a: e == 'import' and a[0] == 'pydantic' and stop())"
    )
    stop = "def stop(): raise KeyboardInterrupt"
    result = python("-c", f"{stop}\n{early}\nimport ptb.__main__", "--help")
    assert (result.returncode, result.stderr) == (130, "")


def test_predict_answers_line_by_line_and_shows_escape_codes_as_text(tmp_path):
    run = write_zero_run(tmp_path / "run", ["\x1b[2J", "<eos>", "<unk>"])
    screen, terminal = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, "stdout": terminal, "bufsize": 0}
    with (
        subprocess.Popen([*PTB, "predict", run], **pipes) as process,
        os.fdopen(screen, "rb") as shown,
    ):
        for _ in range(2):
            process.stdin.write(b"the\n")
            answer = [shown.readline() for _ in range(4)]
            assert answer[0] == b"0.333333  \\x1b[2J\r\n"
        process.stdin.close()
        assert process.wait(60) == 0
    os.close(terminal)


def test_odd_names_and_many_runs(cli, trained, tmp_path):
    odd = tmp_path / os.fsdecode(b"caf\xe9")
    corpus = shutil.copytree(ROOT / "tests/data/tf1/corpus", odd / "corpus")
    assert cli(*train_arguments(odd / odd.name, data=corpus, max_max_epoch=1)).status == 0
    assert cli("evaluate", odd / odd.name).status == 0
    runs = [shutil.copytree(trained, tmp_path / f"run{n}") for n in range(11)]
    assert cli("plot", odd / odd.name, *runs, "--out", tmp_path / "a.svg").status == 0
    assert "stroke-dasharray: 5.55" in (tmp_path / "a.svg").read_text()  # the colours' second round


@pytest.mark.parametrize(
    ("system", "gpus", "call", "notice"),
    [
        ("Linux", ["gpu"], ("gpu", True), ""),
        ("Linux", [], None, "no usable GPU"),
        ("Darwin", ["gpu"], ([], "GPU"), "metal"),
    ],
)
def test_gpus(system, gpus, call, notice, monkeypatch, caplog):
    calls = []
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(runtime.platform, "system", lambda: system)
    monkeypatch.setattr(runtime.shutil, "which", lambda name: name)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: gpus)
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *a: calls.append(a))
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *a: calls.append(a))
    tf.config.experimental.enable_tensor_float_32_execution(True)
    runtime._set_up(start=False)
    assert (calls or [None])[0] == call
    assert notice in caplog.text
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


def test_files_that_a_reader_holds_on_windows(trained, tmp_path, monkeypatch):
    replace, unlink, held = Path.replace, Path.unlink, set()

    def replace_later(source, target):
        if target.is_dir() or (target.name == "best.npz" and not held and not held.add(target)):
            raise PermissionError
        return replace(source, target)

    def keep_states(path, missing_ok=False):
        if path.name.startswith("state-"):
            raise PermissionError
        unlink(path, missing_ok)

    monkeypatch.setattr(files, "sys", type("Windows", (), {"platform": "win32"}))
    monkeypatch.setattr(Path, "replace", replace_later)
    monkeypatch.setattr(Path, "unlink", keep_states)
    assert_same_run(train_tiny(tmp_path / "run", **DROPOUT).run, trained)
    (tmp_path / "empty").mkdir()
    assert (ptb.export(trained, tmp_path / "empty") / "saved_model.pb").exists()
