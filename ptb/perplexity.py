"""From a sum of losses to a perplexity."""

import math


def perplexity(total_loss: float, tokens: int) -> float:
    """exp(mean loss in nats). It is never capped: too large is infinite, and no tokens is NaN."""
    try:
        return math.exp(total_loss / tokens) if tokens else math.nan
    except OverflowError:
        return math.inf
