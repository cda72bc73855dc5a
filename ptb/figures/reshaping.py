"""The picture of how a window becomes the rows of the logits."""

from typing import Any

from ptb.figures.canvas import canvas
from ptb.files import PathLike

MAX_SEQUENCES, MAX_STEPS = 4, 6  # a larger window is drawn in part
COLOURS = ("#9ecae1", "#fdd0a2", "#a1d99b", "#dadaeb")
CELL = 1.9  # a word's width, in units of a row's height times two


def draw_reshaping(
    words: list[list[str]], targets: list[str], hidden: int, vocab: int, out: PathLike
) -> None:
    """`words` is the `[batch, steps]` window, and `targets` its flattened targets."""
    batch, steps = len(words), len(words[0])
    shown = [(b, t) for b in range(batch)[:MAX_SEQUENCES] for t in range(steps)[:MAX_STEPS]]
    columns, sequences = min(steps, MAX_STEPS), min(batch, MAX_SEQUENCES)
    height = max(len(shown), 2 * sequences + 8)
    right = columns * CELL + 3.2

    with canvas(out, 0.52 * (right + 10), 0.25 * (height + 4)) as figure:
        axes = figure.subplots()
        axes.set(xlim=(-1, right + 9.4), ylim=(height + 1.5, -2.6))
        axes.set_axis_off()

        def label(x: float, y: float, text: str, **style: Any) -> None:
            axes.text(x, y, text, ha="center", va="center", size=8).set(**style)

        def block(x: float, y: float, width: float, sequence: int, text: str) -> None:
            axes.barh(y, width, 1, left=x, color=COLOURS[sequence], edgecolor="white")
            label(x + width / 2, y, text if len(text) < 13 else text[:11] + "…")

        def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
            axes.annotate("", end, start, arrowprops={"arrowstyle": "->"})

        middle, below = columns * CELL / 2, sequences + 5
        label(middle, -1.6, f"ids ({batch}, {steps})", weight="bold")
        arrow((middle, sequences), (middle, below - 2.4))
        label(middle + 0.2, sequences + 1.2, "embedding, recurrent layers", ha="left")
        label(middle, below - 1.6, f"{steps} outputs of ({batch}, {hidden})", weight="bold")
        arrow((columns * CELL + 0.2, below + 0.5), (right - 1, below + 0.5))
        label(columns * CELL + 1.2, below - 0.8, "stack,\nreshape")
        label(right + 1, -1.6, f"rows\n({batch * steps}, {hidden})", weight="bold")
        arrow((right + 2.1, below + 0.5), (right + 3.1, below + 0.5))
        label(right + 2.6, below - 0.4, "dense")
        label(right + 5.1, -1.6, f"logits\n({batch * steps}, {vocab})", weight="bold")
        label(right + 8.3, -1.6, f"targets\n({batch * steps},)", weight="bold")
        for line, (b, t) in enumerate(shown):
            row = b * steps + t
            block(t * CELL, b, CELL, b, words[b][t])
            block(t * CELL + 0.12, below + b, CELL - 0.24, b, f"b={b} t={t}")
            label(right - 0.15, line, str(row), ha="right")
            block(right, line, 2, b, f"b={b} t={t}")
            block(right + 3.2, line, 3.8, b, "")
            block(right + 7.3, line, 2, b, targets[row])
        note = f"Row b × {steps} + t is step t of sequence b."
        if len(shown) < batch * steps:
            note += f"\nShown: the first {columns} steps of the first {sequences} sequences."
        label(0, below + sequences + 1, note, ha="left", va="top", size=9)
