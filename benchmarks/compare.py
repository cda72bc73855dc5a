"""Print one table of our speed beside the peers'. Linux only, since memory is read from /proc."""

import argparse
import itertools
import math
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
NAMES = {"ours": "ptb-lm", "torch_peer": "PyTorch", "keras_peer": "Keras"}
PTB = [sys.executable, "-u", "-m", "ptb"]


class Benchmark:
    def __init__(self, scratch: Path) -> None:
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
        np.save(folder / "ids.npy", stream[np.arange(len(stream))])
        (folder / "text").write_text("".join(itertools.islice(itertools.cycle(self.lines), lines)))
        paths = {"run": folder / "run", "ids": folder / "ids.npy", "text": folder / "text"}
        job = {"work": work, "config": config.model_dump(), "vocab_size": len(run.vocabulary)}
        return job | {"data": data, "scratch": str(folder)} | {k: str(v) for k, v in paths.items()}

    def train(self) -> None:
        for precision in dict.fromkeys([self.precision, "float32"]):
            peak = matrix_peak(precision)
            for preset in ("small", "medium", "large"):
                job = self.job("train", preset, precision=precision)
                contenders = [COMMAND, *torch_modes(precision)]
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
        for work, preset in itertools.product(works, ("small", "medium")):
            job = self.job(work, preset, 1700 if work == "evaluate" else 400)
            print_race(f"{work.capitalize()}, {preset}", race(job, [PYTHON, TORCH]))

    def shapes(self) -> None:
        for key, values in SHAPES.items():
            for value in values:
                job = self.job("train", "small", **{key: value})
                print_race(
                    f"Train, {key} {value}", race(job, [COMMAND, *torch_modes(self.precision)])
                )

    def launch(self) -> None:
        job = self.job("score", "small", lines=1)
        bare, step, score = Outcome(), Outcome(), Outcome()
        for number in range(ROUNDS):
            out = f"{job['scratch']}/launch{number}"
            train = [*PTB, "train", "--config", "small", "--out", out, "--max-steps", "1"]
            bare.values.append(seconds_until([*PTB[:2], "-c", "import tensorflow; print()"], ""))
            step.values.append(seconds_until(train, "Stopped"))
            score.values.append(seconds_until([*PTB, "score", job["run"], job["text"]], "1\t"))
        print_row("Launch, seconds", "`import tensorflow`", f"{bare:.1f}")
        for name, outcome in (("to the first step, saved", step), ("to the first score", score)):
            print_row("", name, f"{outcome:.1f}", f"+{outcome.median - bare.median:.1f} s")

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
    best = max(outcome.median for (side, _), outcome in outcomes.items() if side == "torch_peer")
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
    chosen = parser.parse_args().only
    start_tensorflow()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(Path(scratch))
        print_row("Work", "Who", "Tokens/s", "Ratio", "Peak MB (above import)")
        print_row(*["---"] * 5)
        for part in chosen:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
