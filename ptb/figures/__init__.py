"""Pictures. They are drawn without pyplot, so the caller's matplotlib is left as it was."""
