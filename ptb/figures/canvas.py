"""Making and saving a figure."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ptb.errors import PtbError
from ptb.files import PathLike, atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
CJK_FONTS = {"Noto Sans CJK SC", "WenQuanYi Zen Hei", "PingFang SC", "Microsoft YaHei"}

log = logging.getLogger(__name__)


@contextmanager
def canvas(out: PathLike, width: float, height: float) -> Iterator["Figure"]:
    """A figure, in inches, that is saved on leaving."""
    path = Path(out).expanduser()
    kind = path.suffix.lower().removeprefix(".")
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
        with atomic_write(path) as file, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            figure.savefig(file, format=kind)
    if kind != "svg" and any("Glyph" in str(warning.message) for warning in caught):
        log.warning("No installed font has all the characters in %s; an .svg keeps them", path)
