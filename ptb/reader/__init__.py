"""From text to windows of ids. Importing it does not import TensorFlow."""

from ptb.reader.tutorial import ptb_producer, ptb_raw_data

__all__ = ["ptb_producer", "ptb_raw_data"]
