import os
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import settings

import ptb
from ptb.cli.main import main
from tests.helpers import (
    DROPOUT,
    made_up_names,
    made_up_paragraphs,
    train_tiny,
    write_book,
    write_files,
    write_zero_run,
)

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


@pytest.fixture(scope="session")
def names(tmp_path_factory):
    """A model of a list, by the plan, but smaller."""
    folder = write_files(
        tmp_path_factory.mktemp("names"), {"a.txt": "\n".join(made_up_names(1500))}
    )
    settings = {
        "hidden_size": 32,
        "max_max_epoch": 8,
        "mogrifier_rounds": 0,
        "precision": "float32",
    }
    return ptb.load(ptb.train(data=folder / "a.txt", out=folder / "run", **settings).run)


@pytest.fixture(scope="session")
def tunes(tmp_path_factory):
    """A model of documents: a header, two sentences and a bar, with a mark after each."""
    sentences = ". ".join(made_up_paragraphs(150)).replace("..", ".").split(". ")
    pairs = zip(sentences[::2], sentences[1::2], strict=False)
    text = "".join(f"X: 1\n{a}.\n{b}.\n|]\n<|endoftext|>\n" for a, b in pairs)
    folder = write_files(tmp_path_factory.mktemp("tunes"), {"a.txt": text})
    settings = {"hidden_size": 48, "max_max_epoch": 12, "vocab_size": 340, "mogrifier_rounds": 0}
    return ptb.load(
        ptb.train(data=folder / "a.txt", out=folder / "run", precision="float32", **settings).run
    )
