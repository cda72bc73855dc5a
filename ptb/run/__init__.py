"""The run folder: its format, its lock and its checks. Nothing here imports TensorFlow."""
