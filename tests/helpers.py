"""What several test files share."""

import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

import ptb
from ptb.cli.main import main
from ptb.config import make_config
from ptb.graph.network import Network
from ptb.model.weights import weight_shapes
from ptb.reader import reading
from ptb.reader.corpus import Source, find_corpus
from ptb.reader.encoding import Tokens
from ptb.reader.legacy import tokenizer_class
from ptb.reader.sources import Reading
from ptb.reader.stream import Stream
from ptb.reader.tokenizer import Typed
from ptb.reader.vocabulary import Vocabulary
from ptb.run.folder import RunFolder
from ptb.run.records import Manifest

ROOT = Path(__file__).parents[1]
TF1 = ROOT / "tests/data/tf1"
CORPUS = TF1 / "corpus"
TINY = {
    "num_layers": 1,
    "hidden_size": 12,
    "batch_size": 4,
    "num_steps": 5,
    "init_scale": 0.5,
    "max_epoch": 1,
    "max_max_epoch": 3,
    "precision": "float32",
}
MODERN = {
    "tied_size": 8,
    "shortcut": True,
    "gated_size": 6,
    "state_gate": True,
    "mogrifier_rounds": 2,
    "trace_decay": 0.8,
    "optimizer": "adamw",
    "learning_rate": 0.02,
    "weight_decay": 0.1,
    "warmup_steps": 5,
    "cooldown": 0.5,
    "unigram_bias": True,
    "sampled_words": 24,
}
DROPOUT = {"keep_prob": 0.8, "word_keep_prob": 0.9, "recurrent_keep_prob": 0.9}


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def train_tiny(out, data=CORPUS, **options):
    return ptb.train("small", data=data, out=out, **TINY | options)


def train_arguments(out, *extra, data=CORPUS, **settings):
    pairs = [f"--set={key}={value}" for key, value in (TINY | settings).items()]
    return ["train", "--config", "small", "--data", data, "--out", out, *pairs, *extra]


def write_zero_run(path, words):
    """A model whose weights are all zero, so that each token has probability 1/V."""
    vocabulary = Vocabulary(words)
    config = make_config({"hidden_size": 4, "num_layers": 1})
    folder = RunFolder(path)
    folder.write_manifest(Manifest.describe(config, "float32", vocabulary, corpus_at(CORPUS)))
    folder.write_vocabulary(vocabulary)
    shapes = weight_shapes(config, len(words))
    folder.write_best({name: np.zeros(shape, np.float32) for name, shape in shapes.items()}, 0, 1)
    return path


def write_words(path, types, tokens):
    """A text in which each of `types` words comes about equally often."""
    words = [f"w{number % types}" for number in range(tokens)]
    random.Random(0).shuffle(words)
    path.write_text("".join(" ".join(words[i : i + 10]) + "\n" for i in range(0, tokens, 10)))
    return path


def tokenizer(name="whitespace", vocabulary=None, typed=False, **settings):
    config = ptb.Config(tokenizer=name, **settings)
    return tokenizer_class(config)(
        config, vocabulary, True, Typed(("<s>", "</s>")) if typed else None
    )


def network_of(model):
    """A copy: `model.network` would move a shared model to TensorFlow."""
    return Network(model.config, model.backend.weights())


def corpus_at(data):
    return find_corpus(Source.of(data))


def splits_of(data, field=None, encoding=None, valid=None, test=None, **settings):
    source = Source.of(data, valid, test, Reading.of(field, encoding))
    return reading.read_splits(source, ptb.Config(**settings))


def read_splits(data, name="whitespace", **settings):
    return reading.learn_vocabulary(
        splits_of(data, tokenizer=name, **settings), ptb.Config(tokenizer=name)
    )


def clean_splits(data, **options):
    splits = splits_of(data, **options)
    return {split: "".join(splits[split].chunks()) for split in ("train", "valid", "test")}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def made_up_names(count, seed=0):
    """Distinct ones, in no order."""
    chance, names = random.Random(seed), {}
    while len(names) < count:
        syllables = chance.choices(
            "ka lo mi ru ze an vi to bel dor su fi".split(), k=chance.randint(2, 4)
        )
        names["".join(syllables)] = None
    return list(names)


def made_up_paragraphs(count, seed=0):
    """Prose of a small grammar, with rare names in it."""
    chance = random.Random(seed)

    def pick(words):
        return chance.choice(words.split())

    def sentence():
        name = "".join(pick("ka lo mi ru ze an vi to") for _ in range(3)).title()
        thing = f"the {pick('old quiet small tired')} {pick('fox baker river pilot goat')}"
        clause = f"{pick('greets follows paints sees')} {thing} {pick('today twice again slowly')}"
        return chance.choice(
            [f"{name} {clause}.", f"“Who {clause}?” asked {name}.", f"She {clause}."]
        )

    return [" ".join(sentence() for _ in range(chance.randint(3, 9))) for _ in range(count)]


def write_book(path, count=100, width=None):
    paragraphs = (textwrap.fill(p, width) if width else p for p in made_up_paragraphs(count))
    path.write_text("\n\n".join(paragraphs) + "\n", "utf-8")
    return path


def counting_stream(length):
    words = [*map(str, range(length)), "<eos>", "<unk>"]
    return Stream(Tokens(words, np.arange(length)), Vocabulary(words))


def last_state(run):
    with np.load(RunFolder(run).state_files()[0]) as archive:
        return {name: archive[name] for name in archive if name != "record.json"}


def metrics_without_times(run):
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [row | {"seconds": None, "words_per_second": None} for row in rows]


def assert_same_run(run, expected):
    np.testing.assert_equal(last_state(run), last_state(expected))
    assert metrics_without_times(run) == metrics_without_times(expected)
    assert RunFolder(run).read_manifest().scores == RunFolder(expected).read_manifest().scores


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


# New processes are forked from one that has only imported TensorFlow, which saves seconds each.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.helpers", "ptb.training.running", "matplotlib.figure"])


class Command:
    """`ptb ARGUMENTS` in a new process. `setup` is Python to run there first."""

    def __init__(self, arguments, log, env=None, setup=""):
        self.log = log
        log.write_text("")
        self.process = _FORKS.Process(
            target=_run, args=(list(map(str, arguments)), log, env or {}, setup), daemon=True
        )
        self.process.start()

    @property
    def output(self):
        return self.log.read_text()

    def send(self, signal_number):
        os.kill(self.process.pid, signal_number)

    def wait(self, seconds=150):
        self.process.join(seconds)
        if self.process.is_alive():
            self.process.kill()
            raise AssertionError(f"still running after {seconds} s:\n{self.output}")
        return self.process.exitcode


def _run(arguments, log, env, setup):
    os.environ.update(env)
    # A suite that runs in the background, or under nohup, would pass these on as ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    exec(setup, {})
    sys.exit(main(arguments))
