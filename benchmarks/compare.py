"""Print one table of our speed beside the peers'. Linux only, since memory is read from /proc."""

import argparse
import itertools
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import ptb
from benchmarks.race import ROUNDS, Outcome, command_for, race, seconds_until
from ptb.cli.startup import start_tensorflow
from ptb.config import load_config
from ptb.model.weights import weight_shapes
from ptb.run.saved import SavedRun

SHAPES = {
    "hidden_size": (128, 333, 1024),
    "batch_size": (1, 7, 128),
    "num_steps": (5, 100),
    "num_layers": (1, 4),
    "vocab_size": (50, 100_000),
}
VARIANTS = ({"cell": "gru"}, {"tokenizer": "subwords", "vocab_size": 4096}, {"sampled_words": 1024})
COMMAND, PYTHON, TORCH = (
    ("ours", "command"),
    ("ours", "python"),
    ("torch_peer", "float32, allocator"),
)
# Left at their defaults, so that an earlier release can read a job.
NEW_KEYS = {"split_by_name", "mark_documents", "lines_are_documents", "reader_version"}
NEW_KEYS |= {"gated_size", "topic_share", "projection_rate"}
EARLIER = "ours", "python, earlier"
NAMES = {"ours": "ptb-lm", "torch_peer": "PyTorch", "keras_peer": "Keras"}
PTB = [sys.executable, "-u", "-m", "ptb"]


class Benchmark:
    def __init__(self, scratch: Path, earlier: str | None) -> None:
        self.earlier = earlier
        self.scratch, self.numbers = scratch, itertools.count()
        self.lines = (ptb.download() / "ptb.valid.txt").read_text().splitlines(keepends=True)
        self.precision = SavedRun.open(self.job("train", "small")["run"]).manifest.precision

    def job(self, work: str, preset: str, lines: int = 400, **settings: object) -> dict:
        """An untrained run, and its text as files that a peer can read."""
        folder, data = self.scratch / str(next(self.numbers)), None
        folder.mkdir()
        config = load_config(preset, settings)
        if config.vocab_size > 10_000:  # more words than PTB has
            data = str(folder / "corpus.txt")
            words = np.random.default_rng(0).permutation(600_000) % config.vocab_size
            np.savetxt(data, words.reshape(-1, 20), "w%d")
        run = SavedRun.open(ptb.train(config, data=data, out=folder / "run", max_steps=0).run)
        stream = run.read_split("train")
        if self.earlier and work != "train":  # a run that both releases can open
            shutil.rmtree(folder / "run")
            options = ["--config", preset, "--data", ptb.download(), "--out", folder / "run"]
            command = [*PTB, "train", *options, "--max-steps", "0"]
            subprocess.run(command, cwd=self.earlier, capture_output=True, check=True)
        np.save(folder / "ids.npy", stream[np.arange(len(stream))])
        (folder / "text").write_text("".join(itertools.islice(itertools.cycle(self.lines), lines)))
        paths = {"run": folder / "run", "ids": folder / "ids.npy", "text": folder / "text"}
        job = {
            "work": work,
            "config": config.model_dump(exclude=NEW_KEYS),
            "vocab_size": len(run.vocabulary),
        }
        return (
            job
            | {"data": data, "scratch": str(folder), "earlier": self.earlier}
            | {k: str(v) for k, v in paths.items()}
        )

    def train(self) -> None:
        for precision in dict.fromkeys([self.precision, "float32"]):
            peak = matrix_peak(precision)
            for preset in ("small", "medium", "large"):
                job = self.job("train", preset, precision=precision)
                contenders = [COMMAND, *torch_modes(precision)]
                if self.earlier:
                    contenders.append(("ours", "command, earlier"))
                if preset == "small":
                    contenders += [PYTHON, ("keras_peer", f"{precision}, XLA")]
                best = print_race(f"Train {preset}, {precision}", race(job, contenders), True)
                limit = peak / operations_per_token(job)
                print_row("", "The limit", f"{limit:,.0f}", f"{limit / best:.2f}x")

    def presets(self) -> None:
        """No peer has these recipes, so they are set against the limit."""
        peak = matrix_peak(self.precision)
        sizes = ("quick", 10_000), ("quick", 250_000), ("fast", 10_000), ("best", 10_000)
        for preset, words in sizes:
            job = self.job("train", preset, vocab_size=words)
            ours = race(job, [COMMAND])[COMMAND]
            share = f"{ours.median * operations_per_token(job) / peak:.0%} of the limit"
            print_row(
                f"Train {preset}, {job['vocab_size']:,} words", "ptb-lm", f"{ours:,.0f}", share
            )

    def variants(self) -> None:
        for settings in VARIANTS:
            job = self.job("train", "small", **settings)
            name = ", ".join(f"{key} {value}" for key, value in settings.items())
            print_race(f"Train small, {name}", race(job, [COMMAND, *torch_modes(self.precision)]))

    def use(self) -> None:
        works = ("evaluate", "score", "score one", "generate", "generate 100", "beam step")
        gains = []
        for preset in ("quick", "small", "medium"):
            job = self.job("use", preset)
            long_text = Path(job["scratch"], "long")
            long_text.write_text("".join(self.lines[:1700]))
            contenders = [PYTHON] if preset == "quick" else [PYTHON, TORCH]  # it has no trace
            if self.earlier:
                contenders.append(EARLIER)
            for work in works:
                text = str(long_text) if work == "evaluate" else job["text"]
                outcomes = race(job | {"work": work, "text": text}, contenders)
                print_race(f"{work.capitalize()}, {preset}", outcomes, memory=True)
                if self.earlier:
                    gains.append(outcomes[PYTHON].median / outcomes[EARLIER].median)
        if gains:
            mean = statistics.geometric_mean(gains)
            print_row(
                "Beside the earlier release", "mean, least", "", f"{mean:.2f}x, {min(gains):.2f}x"
            )

    def shapes(self) -> None:
        for key, values in SHAPES.items():
            for value in values:
                job = self.job("train", "small", **{key: value})
                print_race(
                    f"Train, {key} {value}", race(job, [COMMAND, *torch_modes(self.precision)])
                )

    def launch(self) -> None:
        job = self.job("score", "quick", lines=1)
        bare, step, score, predict = Outcome(), Outcome(), Outcome(), Outcome()
        for number in range(ROUNDS):
            out = f"{job['scratch']}/launch{number}"
            train = [*PTB, "train", "--config", "small", "--out", out, "--max-steps", "1"]
            bare.values.append(seconds_until([sys.executable, "-c", "import tensorflow"]))
            step.values.append(seconds_until(train, "Stopped"))
            score.values.append(seconds_until([*PTB, "score", job["run"], job["text"]]))
            predict.values.append(seconds_until([*PTB, "predict", job["run"], "the company"]))
        print_row("Launch to exit, seconds", "`import tensorflow`", f"{bare:.2f}", "1.00x")
        outcomes = {"a first step, saved": step, "`score`, one line": score, "`predict`": predict}
        for name, outcome in outcomes.items():
            print_row("", name, f"{outcome:.2f}", f"{outcome.median / bare.median:.2f}x")

    def files(self) -> None:
        for lines in (1, 100_000):
            job = self.job("score", "small", lines) | {"mode": "once"}
            ours = seconds_until([*PTB, "score", job["run"], job["text"]])
            theirs = seconds_until(command_for("torch_peer", job))
            work = f"Score a file of {lines:,}, seconds"
            print_row(work, "ptb-lm, command", f"{ours:.1f}", f"{theirs / ours:.2f}x")
            print_row("", "PyTorch, float32", f"{theirs:.1f}", "1.00x")


def matrix_peak(precision: str) -> float:
    peak = race({"work": "multiply", "precision": precision}, [COMMAND])[COMMAND].median
    print_row("Matrix peak, GFLOP/s", precision, f"{peak / 1e9:.0f}")
    return peak


def operations_per_token(job: dict) -> int:
    """Each matrix is in one product going forward and two going back."""
    config = ptb.Config(**job["config"])
    shapes = weight_shapes(config, config.sampled_words or job["vocab_size"])
    if not config.tied_size:
        del shapes["embedding"]
    return 6 * sum(math.prod(shape) for shape in shapes.values() if len(shape) == 2)


def torch_modes(precision: str) -> list[tuple[str, str]]:
    return [("torch_peer", f"{precision}, allocator{extra}") for extra in ("", ", compiled")]


def print_race(work: str, outcomes: dict[tuple[str, str], Outcome], memory: bool = False) -> float:
    """Ratios are to the fastest PyTorch mode, whose rate is returned."""
    peers = [outcome.median for (side, _), outcome in outcomes.items() if side == "torch_peer"]
    best = max(peers, default=outcomes[next(iter(outcomes))].median)
    for (side, mode), outcome in outcomes.items():
        megabytes = f"{outcome.peak_mb:,.0f} ({outcome.own_mb:,.0f})" if memory else ""
        ratio = f"{outcome.median / best:.2f}x"
        print_row(work, f"{NAMES[side]}, {mode}", f"{outcome:,.0f}", ratio, megabytes)
        work = ""
    return best


def print_row(*cells: str) -> None:
    print("| " + " | ".join([*cells, "", ""][:5]) + " |", flush=True)


def main() -> None:
    parts = ("train", "presets", "variants", "use", "shapes", "launch", "files")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--earlier", metavar="CHECKOUT", help="of a release to set beside this one")
    arguments = parser.parse_args()
    start_tensorflow()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(Path(scratch), arguments.earlier)
        print_row("Work", "Who", "Tokens/s", "Ratio", "Peak MB (above import)")
        print_row(*["---"] * 5)
        for part in arguments.only:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
