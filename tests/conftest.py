import os
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import settings

import ptb
from ptb.cli.main import main
from tests.helpers import DROPOUT, train_tiny, write_book, write_zero_run

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # the figures to match are a CPU's
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PTB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """An unbroken run, with dropout and decay. Tests must not change it."""
    return train_tiny(tmp_path_factory.mktemp("runs") / "trained", **DROPOUT).run


@pytest.fixture(scope="session")
def model(trained):
    return ptb.load(trained)


@pytest.fixture(scope="session")
def _stopped(tmp_path_factory):
    return train_tiny(tmp_path_factory.mktemp("runs") / "stopped", max_steps=70, **DROPOUT).run


@pytest.fixture
def stopped(_stopped, tmp_path):
    """A copy of that run, stopped in its second epoch."""
    return shutil.copytree(_stopped, tmp_path / "stopped")


@pytest.fixture(scope="session")
def subwords(tmp_path_factory):
    """A model of made-up prose, by the plan, but smaller."""
    folder = tmp_path_factory.mktemp("subwords")
    settings = {"hidden_size": 32, "max_max_epoch": 6, "vocab_size": 330, "precision": "float32"}
    return ptb.load(
        ptb.train(data=write_book(folder / "book.txt"), out=folder / "run", **settings).run
    )


@pytest.fixture(scope="session")
def zero(tmp_path_factory):
    words = ["<eos>", "<unk>", '"', "null", "café", "東京", *(f"w{n}" for n in range(9994))]
    return write_zero_run(tmp_path_factory.mktemp("runs") / "zero", words)
