import functools
import hashlib
import http.server
import shutil
import tarfile
import threading

import pytest

import ptb
from ptb.errors import PtbError
from ptb.reader import download as module
from ptb.reader import fetching
from ptb.reader.batches import Batches
from ptb.reader.stream import Stream
from ptb.reader.vocabulary import Vocabulary
from tests.helpers import CORPUS, Command, corpus_at, read_splits, tokenizer


def texts(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


SUMS = {name: hashlib.sha256(content).hexdigest() for name, content in texts(CORPUS).items()}


@pytest.fixture
def source(tmp_path, monkeypatch):
    """The small corpus stands in for PTB, as a folder and as an archive with stray members."""
    monkeypatch.setattr(module, "SHA256", SUMS)
    monkeypatch.setattr(fetching, "SHA256", SUMS)
    folder = shutil.copytree(CORPUS, tmp_path / "source/data").parent
    with tarfile.open(folder / "examples.tgz", "w:gz") as archive:
        archive.add(CORPUS, "./simple-examples/data")
        archive.add(CORPUS / "ptb.test.txt", "../escaped.txt")
        link = tarfile.TarInfo("ptb.train.txt")
        link.type, link.linkname = tarfile.SYMTYPE, "../elsewhere"
        archive.addfile(link)
    return folder


@pytest.fixture
def url(source, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=source)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "place", ["{source}", "{source}/examples.tgz", "{url}/data", "{url}/examples.tgz"]
)
def test_sources(place, source, url, cli, tmp_path):
    arguments = (
        "download",
        "--from",
        place.format(source=source, url=url),
        "--out",
        tmp_path / "out",
    )
    assert "licensed" in cli(*arguments).err
    assert texts(tmp_path / "out") == texts(CORPUS)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source"]
    assert cli(*arguments).err == ""


def test_the_papers_repository_is_the_second_choice(url, tmp_path, monkeypatch):
    def no_index():
        raise OSError("no index")

    monkeypatch.setattr(fetching, "_from_index", no_index)
    monkeypatch.setattr(fetching, "PAPER_URL", f"{url}/data")
    assert texts(module.download(out=tmp_path / "out")) == texts(CORPUS)


def test_damaged_downloads_leave_nothing(source, url, tmp_path):
    (source / "data/ptb.valid.txt").write_text("cut short")
    archive = source / "examples.tgz"
    archive.write_bytes(archive.read_bytes()[:900])
    for place in (f"{url}/data", f"{url}/examples.tgz", f"{url}/nothing"):
        with pytest.raises(PtbError, match="could not get PTB"):
            module.download(place, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_another_file_of_the_same_name_is_kept(source):
    (source / "data/ptb.test.txt").write_text("mine")
    with pytest.raises(PtbError, match="not PTB's file"):
        module.download(CORPUS, source / "data")
    assert (source / "data/ptb.test.txt").read_text() == "mine"


def test_full_disk(tmp_path):
    setup = f"""
import resource, ptb.reader.download as module
module.SHA256.update({SUMS})
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"""
    arguments = ["download", "--from", CORPUS, "--out", tmp_path / "out"]
    command = Command(arguments, tmp_path / "log", setup=setup)
    assert command.wait() == 2
    assert "cannot write" in command.output
    assert texts(tmp_path / "out").items() < texts(CORPUS).items()


@pytest.fixture
def corpus():
    try:
        return corpus_at(None)
    except PtbError as error:
        pytest.skip(f"PTB is out of reach: {error}")


def test_quick_beats_the_tutorials_small_model(corpus, tmp_path):
    assert ptb.train("quick", data=corpus.paths, out=tmp_path / "run").test_perplexity < 92


def test_the_real_treebank(corpus):
    parts = read_splits(corpus.paths)[1]
    assert [len(text) for text in parts.values()] == [929_589, 73_760, 82_430]
    train = parts["train"]
    vocabulary = Vocabulary.from_counts(train.types, train.type_counts(), 10_000)
    assert len(vocabulary) == 10_000
    assert Batches(Stream(train, vocabulary), 20, 20)[0][1][0, 0] == 9971
    assert vocabulary.words[9971] == "banknote"
    typed = tokenizer("whitespace", vocabulary).split("The company didn't earn $3.5 million.")
    assert " ".join(typed) == "the company did n't earn $ N million"
