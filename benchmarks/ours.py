"""Our side, through what users call. Mode `command` sets the process up as the command does."""

import os
import sys
import tempfile
import termios
import threading
from pathlib import Path

import numpy as np

import ptb
from benchmarks.meter import Meter
from ptb.cli.startup import start_tensorflow
from ptb.training.display import ProgressDisplay


def train(meter: Meter) -> None:
    config = ptb.Config(**meter.job["config"])

    class Display(ProgressDisplay):
        def stepped(self, *figures: float) -> None:
            super().stepped(*figures)
            meter.did(config.batch_size * config.num_steps)

    screen, terminal = os.openpty()  # so that the bar is drawn
    termios.tcsetwinsize(terminal, (24, 100))
    threading.Thread(target=os.fdopen(screen, "rb").read, daemon=True).start()
    sys.stderr = os.fdopen(terminal, "w")
    out = tempfile.mkdtemp(dir=meter.job["scratch"])
    ptb.train(config, data=meter.job["data"], out=out, observer=Display())


def use(meter: Meter) -> None:
    job, model = meter.job, ptb.load(meter.job["run"])
    lines = Path(job["text"]).read_text().splitlines()
    states = [model.initial_state(10)]

    def beam_step() -> int:
        _, after = model.step(states.pop(), np.arange(10))
        states.append(after[::-1])
        return 10

    work = {
        "generate 100": lambda: model.generate(words=20, samples=100) and 2000,
        "beam step": beam_step,
        "evaluate": lambda: model.evaluate(text=job["text"]).tokens,
        "score": lambda: sum(len(score.tokens) for score in model.score(lines)),
        "score one": lambda: sum(len(model.score(line).tokens) for line in lines[:20]),
        "generate": lambda: model.generate(words=200) and 200,
    }[job["work"]]
    while True:
        meter.did(work())


def multiply(meter: Meter) -> None:
    """The machine's peak, in floating-point operations a second."""
    import tensorflow as tf

    square = tf.cast(tf.random.normal([2048, 2048]), meter.job["precision"])
    product = tf.function(tf.matmul, jit_compile=True)
    while True:
        product(square, square).numpy()
        meter.did(2 * 2048**3)


if __name__ == "__main__":
    if '"mode": "command"' in sys.argv[1]:
        start_tensorflow()
    if '"work": "train"' in sys.argv[1]:
        __import__("tensorflow")  # so that its memory is not counted
    meter = Meter()
    {"train": train, "multiply": multiply}.get(meter.job["work"], use)(meter)
