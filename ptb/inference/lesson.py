"""`ptb explain`, laid out for one screen."""

from typing import TYPE_CHECKING

from tqdm.utils import disp_len

if TYPE_CHECKING:
    from ptb.inference.explanation import Explanation

MAX_SEQUENCES, MAX_STEPS = 4, 5  # of the window, shown


def format_lesson(e: Explanation) -> str:
    batch, steps, hidden = len(e.input_ids), len(e.input_ids[0]), e.hidden_size
    rows, vocab = e.logits_shape
    target = f"{e.target_ids[e.row]} {e.target_words[e.row]}"
    return f"""\
1. The reader cuts a window of ids, (batch, steps) = ({batch}, {steps}).
{_window(e)}

2. At each of the {steps} steps, the {e.cell.upper()} outputs (batch, hidden) = ({batch}, {hidden}).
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
    return (
        f"\n   A projection takes {source} to width {e.tied_size},"
        "\n   because this model's dense layer shares the embedding's weights."
        + "\n   A fading sum of the embeddings of recent words is added to it."
        * e.trace
    )


def _window(e: Explanation) -> str:
    batch, steps = len(e.input_ids), len(e.input_ids[0])
    shown = range(min(steps, MAX_STEPS))
    more = ["..."] * (steps > MAX_STEPS)
    table = [["", *(f"t={t}" for t in shown), *more]]
    for b, (ids, words) in enumerate(zip(e.input_ids[:MAX_SEQUENCES], e.input_words, strict=False)):
        table.append([f"b={b}", *(f"{ids[t]} {words[t]}" for t in shown), *more])
    return _align(table) + "\n   ..." * (batch > MAX_SEQUENCES)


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
    def padded(cell: str, width: int) -> str:
        return cell + " " * (width - disp_len(cell))  # a Chinese character is two columns wide

    widths = [max(map(disp_len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        f"   {'  '.join(map(padded, row, widths, strict=True))}".rstrip() for row in table
    )
