"""The `ptb` command. This is the only part that prints."""
