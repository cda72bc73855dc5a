"""The model on TensorFlow: the compiled loop over time, and its gradient."""
