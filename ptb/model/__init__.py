"""The network: its cells, their recurrence, and the layers around them."""
