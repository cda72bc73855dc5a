"""Progress bars, for someone who is watching."""

import sys
from collections.abc import Callable, Iterable, Iterator


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def with_bar[Item](
    items: Iterable[Item], total: int, size: Callable[[Item], int], title: str = ""
) -> Iterator[Item]:
    """Work that ends within a second shows nothing."""
    if not is_watched():
        yield from items
        return
    from tqdm import tqdm  # a command that shows no bar should not wait for it

    layout = "{desc}{percentage:3.0f}%|{bar}| {remaining} left"
    with tqdm(total=total, desc=title, bar_format=layout, leave=False, delay=1) as bar:
        for item in items:
            yield item
            bar.update(size(item))
