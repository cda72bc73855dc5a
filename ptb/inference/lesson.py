"""What `ptb explain` finds, and that laid out for one screen."""

import unicodedata
from dataclasses import dataclass
from typing import Any

MAX_SEQUENCES, MAX_STEPS = 4, 5  # of the window, shown


@dataclass(frozen=True)
class Explanation:
    # The window
    input_ids: list[list[int]]
    input_words: list[list[str]]
    target_ids: list[int]  # flattened, like the logits' rows
    target_words: list[str]
    cell: str
    hidden_size: int
    tied_size: int  # 0 if the model has no projection
    shortcut: bool
    gated_size: int
    trace: bool
    logits_shape: tuple[int, int]
    # One row of the logits
    row: int
    sequence: int
    step: int
    target_logit: float
    sum_of_exponentials: float
    target_probability: float
    loss_by_hand: float
    loss_fused: float
    loss_by_example: float
    # All rows
    total_loss: float
    cost: float
    perplexity: float

    def __str__(self) -> str:
        return format_lesson(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """What a notebook shows."""
        printer.text(str(self))


def format_lesson(e: Explanation) -> str:
    batch, steps, hidden = len(e.input_ids), len(e.input_ids[0]), e.hidden_size
    cell = e.cell.upper().replace("_", " ")
    rows, vocab = e.logits_shape
    target = f"{e.target_ids[e.row]} {e.target_words[e.row]}"
    return f"""\
1. The reader cuts a window of ids, (batch, steps) = ({batch}, {steps}).
{_window(e)}

2. At each of the {steps} steps, the {cell} outputs (batch, hidden) = ({batch}, {hidden}).
   Stacked on axis 1 they are ({batch}, {steps}, {hidden}), and reshaped, ({rows}, {hidden}).
   So row b * {steps} + t is step t of sequence b.{_projection(e)}

3. The dense layer turns each row into a score for every word: logits of {rows} x {vocab}.
   The targets are the ids one step on, flattened the same way to ({rows},).
{_rows(e)}

4. Row {e.row} should predict {target}. Its logit for that word is {e.target_logit:.6f}.
   softmax: exp({e.target_logit:.6f}) / {e.sum_of_exponentials:.6g} = {e.target_probability:.6g}
   -sum(one_hot * log(softmax)), by hand            {e.loss_by_hand:.5f}
   tf.nn.sparse_softmax_cross_entropy_with_logits   {e.loss_fused:.5f}
   ptb.loss.sequence_loss_by_example                {e.loss_by_example:.5f}

5. The {rows} rows' losses sum to {e.total_loss:.3f}.
   cost       = sum / batch      = {e.cost:.4f}, which training lowers
   perplexity = exp(sum / rows)  = {e.perplexity:.2f}, where blind guessing gives {vocab}"""


def _projection(e: Explanation) -> str:
    if not e.tied_size:
        return ""
    source = "each row and its input's embedding" if e.shortcut else "each row"
    lines = [
        f"A projection takes {source} to width {e.tied_size},",
        "because this model's dense layer shares the embedding's weights.",
    ]
    if e.gated_size:
        lines.append(f"It also reads a gated layer of {e.gated_size} units, which reads the same.")
    if e.trace:
        lines.append("A fading sum of the embeddings of recent words is added to it.")
    return "".join(f"\n   {line}" for line in lines)


def _window(e: Explanation) -> str:
    batch, steps = len(e.input_ids), len(e.input_ids[0])
    shown = range(min(steps, MAX_STEPS))
    more = ["..."] if steps > MAX_STEPS else []
    table = [["", *(f"t={t}" for t in shown), *more]]
    for b, (ids, words) in enumerate(zip(e.input_ids[:MAX_SEQUENCES], e.input_words, strict=False)):
        table.append([f"b={b}", *(f"{ids[t]} {words[t]}" for t in shown), *more])
    if batch > MAX_SEQUENCES:
        return f"{_align(table)}\n   ..."
    return _align(table)


def _rows(e: Explanation) -> str:
    """The first rows, those where the sequence changes, the chosen one and the last."""
    steps, rows = len(e.input_ids[0]), e.logits_shape[0]
    table = [["row", "b", "t", "input", "target"]]
    for row in sorted(r for r in {0, 1, steps - 1, steps, e.row, rows - 1} if r < rows):
        b, t = divmod(row, steps)
        target = f"{e.target_ids[row]} {e.target_words[row]}"
        table.append([str(row), str(b), str(t), e.input_words[b][t], target])
    return _align(table)


def _align(table: list[list[str]]) -> str:
    widths = [max(map(_columns, column)) for column in zip(*table, strict=True)]

    def line(row: list[str]) -> str:
        cells = zip(row, widths, strict=True)
        return "  ".join(cell + " " * (width - _columns(cell)) for cell, width in cells)

    return "\n".join(f"   {line(row)}".rstrip() for row in table)


def _columns(text: str) -> int:
    """A Chinese character is two columns wide."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
