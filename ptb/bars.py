"""Progress bars, for someone who is watching."""

import sys
from collections.abc import Callable, Iterable, Iterator

from tqdm import tqdm


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def with_bar[Item](
    items: Iterable[Item], total: int, size: Callable[[Item], int], title: str = ""
) -> Iterator[Item]:
    """Work that ends within a second shows nothing."""
    layout, hidden = "{desc}{percentage:3.0f}%|{bar}| {remaining} left", not is_watched()
    with tqdm(
        total=total, desc=title, bar_format=layout, leave=False, delay=1, disable=hidden
    ) as bar:
        for item in items:
            yield item
            bar.update(size(item))
