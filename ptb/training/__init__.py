"""Training: the compiled step, what feeds it, and the loop around it."""
