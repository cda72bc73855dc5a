"""Results as strict JSON."""

import json


def print_json(value: object) -> None:
    """JSON has no infinity, so a perplexity that overflows prints as null."""
    finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
    print(json.dumps(finite, ensure_ascii=False))
