"""Train each given text with no settings, and print its figures beside bzip2's."""

import bz2
import sys
import tempfile

from benchmarks.race import seconds_until
from ptb.reader.corpus import Source
from ptb.reader.lines import DOCUMENT_END
from ptb.reader.reading import read_splits
from ptb.run.saved import SavedRun


def measure(data: str, out: str) -> None:
    seconds = seconds_until([sys.executable, "-m", "ptb", "train", "--data", data, "--out", out])
    manifest = SavedRun.open(out).manifest
    splits = read_splits(Source.of(data), manifest.config)
    texts = ("".join(splits[split].chunks()) for split in ("train", "test"))
    train, test = (text.replace(DOCUMENT_END, "").encode() for text in texts)
    bzip2 = 8 * (len(bz2.compress(train + test)) - len(bz2.compress(train))) / len(test)
    ours = manifest.scores.test_bits_per_byte
    figures = f"{len(train) / 1e6:.2f} | {seconds:.0f} | {ours:.3f} | {bzip2:.3f}"
    print(f"| {data} | {figures} | {1 - ours / bzip2:.0%} |", flush=True)


if __name__ == "__main__":
    print("| Text | Training MB | Seconds | Bits per byte | bzip2 | Saving |\n" + "|---" * 6 + "|")
    for text in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            measure(text, folder)
