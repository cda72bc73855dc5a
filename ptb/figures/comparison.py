"""A table of runs, in which those that differ only in their seed share a row."""

import base64
import html
import io
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ptb.errors import PtbError
from ptb.figures.curves import draw_curves
from ptb.files import PathLike
from ptb.run.folder import RunFolder
from ptb.run.records import Epoch, Manifest

FIGURES = {  # each one's heading and format
    "minutes": ("minutes", ".1f"),
    "valid_perplexity": ("valid perplexity", ".2f"),
    "test_perplexity": ("test perplexity", ".2f"),
    "bits_per_byte": ("bits per byte", ".3f"),
}

type Settings = dict[str, Any]


class Row(NamedTuple):
    """One run. The test text's figures are None until it is complete."""

    run: str
    parameters: int
    minutes: float
    valid_perplexity: float
    test_perplexity: float | None
    bits_per_byte: float | None
    seed: int


class Spread(NamedTuple):
    mean: float | None
    std: float | None  # the sample's, so None for one run


@dataclass(frozen=True)
class Group:
    rows: list[Row]
    settings: Settings  # those in which the groups differ

    def spread(self, figure: str) -> Spread:
        values = [getattr(row, figure) for row in self.rows]
        if None in values:
            return Spread(None, None)
        return Spread(statistics.fmean(values), statistics.stdev(values) if values[1:] else None)

    def as_dict(self) -> dict[str, Any]:
        return {
            "runs": [row._asdict() for row in self.rows],
            "seeds": [row.seed for row in self.rows],
            "settings": self.settings,
            "parameters": self.rows[0].parameters,
            **{figure: self.spread(figure)._asdict() for figure in FIGURES},
        }

    def cells(self) -> list[str]:
        first, more = self.rows[0], len(self.rows) - 1
        cells = [f"{first.run} and {more} more" if more else first.run, f"{first.parameters:,}"]
        for figure, (_, spec) in FIGURES.items():
            mean, std = self.spread(figure)
            if mean is None:
                cells.append("-")
            else:
                cells.append(f"{mean:{spec}}" if std is None else f"{mean:{spec}} ± {std:{spec}}")
        seeds = ",".join(str(row.seed) for row in self.rows)
        return [*cells, seeds, *(_shown(value) for value in self.settings.values())]


@dataclass(frozen=True)
class Comparison:
    """It prints as a table. A notebook shows the curves too."""

    rows: list[Row]
    groups: list[Group]
    curves: dict[str, list[Epoch]]

    def __str__(self) -> str:
        figures = [heading for heading, _ in FIGURES.values()]
        headings = ["run", "parameters", *figures, "seeds", *self.groups[0].settings]
        table = [headings, *(group.cells() for group in self.groups)]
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
    rows, curves, texts = [], {}, dict[str, str]()
    groups: list[Group] = []
    for run in [runs] if isinstance(runs, str | os.PathLike) else runs:
        folder = RunFolder(run)
        manifest = folder.read_manifest()
        if not (epochs := folder.read_metrics()):
            raise PtbError(f"{run} has not finished an epoch, so it has no curve")
        name = str(run) if (name := folder.path.resolve().name) in curves else name
        curves[name] = epochs
        rows.append(row := _row(name, folder, manifest, epochs))
        settings = _settings(manifest, epochs, texts)
        # The same seed again is a copy, which would make the spread look smaller than it is.
        alike = (g for g in groups if g.settings == settings)
        if group := next((g for g in alike if all(r.seed != row.seed for r in g.rows)), None):
            group.rows.append(row)
        else:
            groups.append(Group([row], settings))
    if not groups:
        raise PtbError("there is no run to compare")
    first = groups[0].settings
    keys = [key for key in first if any(group.settings[key] != first[key] for group in groups)]
    groups = [Group(group.rows, {key: group.settings[key] for key in keys}) for group in groups]
    if out is not None:
        draw_curves(curves, out)
    return Comparison(rows, groups, curves)


def _row(name: str, folder: RunFolder, manifest: Manifest, epochs: list[Epoch]) -> Row:
    scores = manifest.scores
    return Row(
        run=name,
        parameters=folder.count_parameters(),
        minutes=sum(epoch.seconds for epoch in epochs) / 60,
        valid_perplexity=(
            scores.valid_perplexity if scores else min(epoch.valid_perplexity for epoch in epochs)
        ),
        test_perplexity=scores.test_perplexity if scores else None,
        bits_per_byte=scores.test_bits_per_byte if scores else None,
        seed=manifest.config.seed,
    )


def _settings(manifest: Manifest, epochs: list[Epoch], texts: dict[str, str]) -> Settings:
    """All that a run's figures depend on, but its seed. `texts` names each corpus met so far."""
    corpus = repr((sorted(manifest.corpus_sha256.items()), manifest.fields, manifest.encoding))
    if corpus not in texts:
        name = Path(manifest.data[0]).name if manifest.data else "PTB"
        texts[corpus] = f"{name} ({len(texts) + 1})" if name in texts.values() else name
    return manifest.config.model_dump(exclude={"seed"}) | {
        "precision": manifest.precision,
        "data": texts[corpus],
        "init_from": manifest.origin_sha256 and manifest.origin_sha256[:8],
        "stopped_after": None if manifest.scores else len(epochs),
    }


def _shown(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if isinstance(value, bool) else str(value)
