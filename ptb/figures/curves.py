"""Learning curves."""

import itertools
from typing import IO

from ptb.figures.canvas import canvas
from ptb.files import PathLike
from ptb.run.records import Epoch

MARKERS = "os^Dv"


def draw_curves(curves: dict[str, list[Epoch]], out: PathLike | IO[bytes]) -> None:
    from matplotlib import ticker

    with canvas(out, 11, max(4, 1 + len(curves) / 4)) as figure:
        by_epoch, by_time = figure.subplots(1, 2, sharey=True)
        lines, labels = [], []
        for number, (name, epochs) in enumerate(curves.items()):
            colour, numbers = f"C{number}", [epoch.epoch for epoch in epochs]
            layout = MARKERS[number // 10 % len(MARKERS)] + ("--" if number // 10 % 2 else "-")
            minutes = list(itertools.accumulate(epoch.seconds / 60 for epoch in epochs))
            train = [epoch.train_perplexity for epoch in epochs]
            valid = [epoch.valid_perplexity for epoch in epochs]
            lines += by_epoch.plot(numbers, valid, layout, color=colour, markersize=4)
            by_epoch.plot(numbers, train, "x:", color=colour, markersize=4)
            by_time.plot(minutes, valid, layout, color=colour, markersize=4)
            labels.append(f"{name[-40:].encode(errors='replace').decode()} (best {min(valid):.1f})")
        by_epoch.set(xlabel="epoch", ylabel="perplexity: valid, and train dotted", yscale="log")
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
