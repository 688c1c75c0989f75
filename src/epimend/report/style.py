"""The one look that all plots share, and saving them."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import matplotlib
from matplotlib import rcsetup
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from epimend.core.errors import OptionError
from epimend.core.files import PathLike, replacing

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY = "#CC79A7", "#56B4E9"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
INK, GREY = "#1A1A1A", "#666666"
FONT_SIZE = 9
FORMATS = ("svg", "png", "pdf")

_SETTINGS: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial", "sans-serif"],
    "font.size": FONT_SIZE,
    # Labels are the user's text: a dollar sign is a dollar sign.
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "axes.prop_cycle": rcsetup.cycler(color=PALETTE),
    "axes.edgecolor": INK,
    "axes.facecolor": "white",
    "axes.grid": False,
    "axes.labelsize": FONT_SIZE,
    "axes.linewidth": 0.8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": FONT_SIZE + 1,
    "xtick.labelsize": FONT_SIZE,
    "ytick.labelsize": FONT_SIZE,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    "figure.facecolor": "white",
    "legend.frameon": False,
    # Journals ask for text that stays editable, and refuse Type 3 fonts.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "epimend",
}
# Without dates, the same plot gives the same file.
_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_DOTS_PER_INCH = 300
_MOST_PIXELS = 30_000

Drawn = TypeVar("Drawn", bound=Figure)


class Plot(Figure):
    """A figure that a notebook shows even though pyplot never saw it."""

    page_breaks: Sequence[float] = ()  # inches from the top, where print may split a long one

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=110)


@contextmanager
def styled() -> Iterator[None]:
    """Build figures inside this block; the user's own settings are untouched outside it."""
    with matplotlib.rc_context(_SETTINGS):
        yield


def rendered(
    figure: Figure, kind: str, dpi: float = _DOTS_PER_INCH, part: Bbox | None = None
) -> bytes:
    output = io.BytesIO()
    dpi = min(dpi, _MOST_PIXELS / max(figure.get_size_inches()))
    with styled(), warnings.catch_warnings():
        if kind == "svg":  # whose text is drawn with the reader's fonts
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(output, format=kind, dpi=dpi, metadata=_METADATA[kind], bbox_inches=part)
    return output.getvalue()


def saved(figure: Drawn, path: PathLike | None) -> Drawn:
    """The figure, first written as SVG, PNG or PDF if there is a ``path``."""
    if path is None:
        return figure
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise OptionError(f"Cannot save a plot as {str(path)!r}. End it in .svg, .png or .pdf.")
    with replacing(path) as scratch:
        scratch.write_bytes(rendered(figure, kind))
    return figure
