"""Learning curves, and a table of the runs that they come from."""

import base64
import html
import io
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

from ptb.errors import PtbError
from ptb.figures.canvas import canvas
from ptb.files import PathLike
from ptb.run.folder import RunFolder
from ptb.run.records import Epoch

HEADINGS = ("run", "parameters", "minutes", "valid perplexity", "test perplexity", "bits per byte")
MARKERS = "os^Dv"


class Row(NamedTuple):
    """The last two are the test text's, and None until the run is complete."""

    run: str
    parameters: int
    minutes: float
    valid_perplexity: float
    test_perplexity: float | None
    bits_per_byte: float | None

    def cells(self) -> list[str]:
        pairs = zip(self[1:], (",", ".1f", ".2f", ".2f", ".3f"), strict=True)
        return [self.run, *("-" if value is None else format(value, spec) for value, spec in pairs)]


@dataclass(frozen=True)
class Comparison:
    """It prints as a table. A notebook shows the curves too."""

    rows: list[Row]
    curves: dict[str, list[Epoch]]

    def __str__(self) -> str:
        table = [HEADINGS, *(row.cells() for row in self.rows)]
        first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, others, strict=True)])
            for name, *cells in table
        )

    def _repr_html_(self) -> str:
        draw_curves(self.curves, picture := io.BytesIO())
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        return f'<img alt="Learning curves" src="{source}"><pre>{html.escape(str(self))}</pre>'


def plot(runs: PathLike | Sequence[PathLike], out: PathLike | None = None) -> Comparison:
    """Compare runs. With `out`, draw their perplexities there, as PNG, SVG or PDF."""
    rows, curves = [], {}
    for run in [runs] if isinstance(runs, str | os.PathLike) else runs:
        folder = RunFolder(run)
        scores = folder.read_manifest().scores
        if not (epochs := folder.read_metrics()):
            raise PtbError(f"{run} has not finished an epoch, so it has no curve")
        name = str(run) if (name := folder.path.resolve().name) in curves else name
        curves[name] = epochs
        minutes = sum(epoch.seconds for epoch in epochs) / 60
        valid = scores.valid_perplexity if scores else min(e.valid_perplexity for e in epochs)
        test = (scores.test_perplexity, scores.test_bits_per_byte) if scores else (None, None)
        rows.append(Row(name, folder.count_parameters(), minutes, valid, *test))
    if out is not None:
        draw_curves(curves, out)
    return Comparison(rows, curves)


def draw_curves(curves: dict[str, list[Epoch]], out: PathLike | IO[bytes]) -> None:
    from matplotlib import ticker

    with canvas(out, 11, max(4, 1 + len(curves) / 4)) as figure:
        by_epoch, by_time = figure.subplots(1, 2, sharey=True)
        lines, labels = [], []
        for number, (name, epochs) in enumerate(curves.items()):
            colour, numbers = f"C{number}", [epoch.epoch for epoch in epochs]
            layout = MARKERS[number // 10 % len(MARKERS)] + "-" * (1 + number // 10 % 2)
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
