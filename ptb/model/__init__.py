"""The network: its weights, its matrix products and its LSTM."""
