"""From text to windows of ids. Nothing here imports TensorFlow."""
