"""Using a trained model. Everything here is built on the per-token losses of `scorer`."""
