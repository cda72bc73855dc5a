"""Time and memory on generated corpora of growing size, and for scoring many lines."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PTB = [sys.executable, "-m", "ptb"]
WORD_TYPES, LINE_WORDS = 300_000, 19


def write_corpus(path: Path, tokens: int) -> None:
    """Words with Zipf's frequencies, twenty tokens to a line."""
    random, words = np.random.default_rng(0), np.array([f"w{n}" for n in range(WORD_TYPES)], object)
    with path.open("w") as file:
        for _ in range(tokens // 200_000):
            ranks = (WORD_TYPES ** random.random((10_000, LINE_WORDS))).astype(int)
            file.writelines(" ".join(line) + "\n" for line in words[ranks].tolist())


def measure(name: str, *command: object) -> None:
    began, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    seconds = time.perf_counter() - began
    print(f"| {name} | {seconds:.1f} | {usage.ru_maxrss / 1024:,.0f} |", flush=True)


def measure_records(scratch: Path) -> None:
    """The same lines as a plain file, and as records."""
    for count in (100_000, 1_000_000):
        write_corpus(plain := scratch / f"{count}.txt", 20 * count)
        lines = plain.read_text().splitlines()
        pq.write_table(pa.table({"text": lines}), plain.with_suffix(".parquet"))
        plain.with_suffix(".csv").write_text("text\n" + plain.read_text())
        plain.with_suffix(".jsonl").write_text("".join(f'{{"text": "{x}"}}\n' for x in lines))
        del lines
        for suffix in (".txt", ".parquet", ".jsonl", ".csv"):
            os.environ["PTB_CACHE"] = str(scratch / f"cache{suffix}")
            options = "--data", plain.with_suffix(suffix), "--out", scratch / f"{count}{suffix}.run"
            name = f"{count:,} lines, {plain.stat().st_size / 1e6:.0f} MB, as {suffix}, to step 1"
            measure(name, *PTB, "train", *options, "--config", "quick", "--max-steps", 1)


def main(scratch: Path) -> None:
    os.environ["PTB_CACHE"] = str(scratch / "cache")
    print("| Work | Seconds | Peak MB |\n|---|---|---|")
    measure("`import tensorflow`", sys.executable, "-c", "import tensorflow")
    measure_records(scratch)
    for millions in (1, 10, 100):
        write_corpus(data := scratch / f"{millions}.txt", millions * 10**6)
        for start in ("first", "later"):
            options = "--data", data, "--max-steps", 1, "--out", scratch / f"{start}{millions}"
            name = f"{millions} million tokens, {start} start, to step 1"
            measure(name, *PTB, "train", "--config", "small", *options)

    options = "--data", scratch / "100.txt", "--max-steps", 20, "--set", "vocab_size=250000"
    large = scratch / "large"
    measure("250,000 words, 20 steps", *PTB, "train", "--config", "quick", *options, "--out", large)
    write_corpus(text := scratch / "lines.txt", 200_000)
    text.write_text("".join(text.read_text().splitlines(keepends=True)[:500]))
    measure("250,000 words, evaluating 10,000 tokens", *PTB, "evaluate", large, "--text", text)

    options = "--data", scratch / "1.txt", "--max-steps", 0, "--out", scratch / "tiny"
    subprocess.run([*PTB, "train", "--config", "test", *map(str, options)], capture_output=True)
    for lines in (10_000, 200_000):
        write_corpus(text, 20 * lines)
        measure(f"Scoring {lines:,} lines, `test` preset", *PTB, "score", scratch / "tiny", text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
