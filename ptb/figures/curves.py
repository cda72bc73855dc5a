"""Learning curves."""

import itertools
import os
from collections.abc import Sequence

from ptb.errors import PtbError
from ptb.figures.canvas import canvas
from ptb.files import PathLike
from ptb.run.folder import RunFolder
from ptb.run.records import Epoch


def plot(runs: PathLike | Sequence[PathLike], out: PathLike) -> None:
    """Draw the runs' perplexities against epochs and against time, as PNG, SVG or PDF."""
    curves = {}
    for run in [runs] if isinstance(runs, str | os.PathLike) else runs:
        folder = RunFolder(run)
        folder.read_manifest()
        if not (epochs := folder.read_metrics()):
            raise PtbError(f"{run} has not finished an epoch, so it has no curve")
        name = folder.path.resolve().name
        curves[str(run) if name in curves else name] = epochs
    draw_curves(curves, out)


def draw_curves(curves: dict[str, list[Epoch]], out: PathLike) -> None:
    from matplotlib import ticker

    with canvas(out, 10, 4) as figure:
        by_epoch, by_time = figure.subplots(1, 2, sharey=True)
        lines, labels = [], []
        for number, (name, epochs) in enumerate(curves.items()):
            colour, numbers = f"C{number}", [epoch.epoch for epoch in epochs]
            minutes = list(itertools.accumulate(epoch.seconds / 60 for epoch in epochs))
            train = [epoch.train_perplexity for epoch in epochs]
            valid = [epoch.valid_perplexity for epoch in epochs]
            lines += by_epoch.plot(numbers, valid, "o-", color=colour, markersize=4)
            lines += by_epoch.plot(numbers, train, "x:", color=colour, markersize=4)
            labels += [f"{name}, valid (best {min(valid):.1f})", f"{name}, train"]
            by_time.plot(minutes, valid, "o-", color=colour, markersize=4)
        by_epoch.set(xlabel="epoch", ylabel="perplexity", yscale="log")
        by_time.set(xlabel="minutes of training", xlim=(0, None))
        by_epoch.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        low, high = by_epoch.get_ylim()
        multiples = (1, 1.5, 2, 3, 5, 7) if high < 100 * low else (1,)
        locator = ticker.LogLocator(subs=multiples) if high > 3 * low else ticker.MaxNLocator(6)
        by_epoch.yaxis.set_major_locator(locator)
        by_epoch.yaxis.set_minor_locator(ticker.NullLocator())
        by_epoch.yaxis.set_major_formatter("{x:g}")
        for axes in (by_epoch, by_time):
            axes.grid(alpha=0.3)
        figure.legend(lines, labels, loc="outside right upper", frameon=False)
