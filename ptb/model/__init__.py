"""The model as equations, which NumPy and TensorFlow both run. Nothing here imports TensorFlow."""
