"""Making and saving a figure."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ptb.errors import PtbError
from ptb.files import PathLike, atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
CJK_FONTS = {"Noto Sans CJK SC", "WenQuanYi Zen Hei", "PingFang SC", "Microsoft YaHei"}

log = logging.getLogger(__name__)


@contextmanager
def canvas(out: PathLike | IO[bytes], width: float, height: float) -> Iterator[Figure]:
    """A figure, in inches, that is saved on leaving. An open file gets a PNG."""
    path = Path(out).expanduser() if isinstance(out, str | os.PathLike) else None
    kind = path.suffix.lower().removeprefix(".") if path else "png"
    if kind not in FORMATS:
        raise PtbError(f"{path} should end in one of .{', .'.join(FORMATS)}")

    # matplotlib takes half a second to import, which the first training step should not wait for.
    import matplotlib as mpl
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    fonts = ["DejaVu Sans", *sorted(CJK_FONTS.intersection(get_font_names()))]
    # Words and run names are text, even with dollar signs in them.
    with mpl.rc_context({"text.parse_math": False, "font.family": fonts, "svg.fonttype": "none"}):
        figure = Figure((width, height), dpi=120, layout="constrained")
        yield figure
        target: Any = atomic_write(path) if path else nullcontext(out)
        with target as file, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            figure.savefig(file, format=kind)
    if kind != "svg" and any("Glyph" in str(warning.message) for warning in caught):
        log.warning("No installed font has all the characters in %s; an .svg keeps them", path)
