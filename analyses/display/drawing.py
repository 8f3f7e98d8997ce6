# pyright: reportUnknownMemberType=false
"""What all figures share: the palette, the style, the marks, and their bytes as SVG or PDF."""

import io
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, SKY, GREEN, YELLOW = "#0072b2", "#56b4e9", "#009e73", "#f0e442"
ORANGE, VERMILION, PURPLE = "#e69f00", "#d55e00", "#cc79a7"
INK, GREY, RULE, PALE = "#1c2530", "#5b6673", "#c9cfd6", "#eef1f4"

NARROW, WIDE = 4.2, 8.0
"""Inches. The page sets two narrow figures side by side."""

_STRIP = 0.2
"""Inches kept free at the top for the marks."""

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "studyledger",
    "pdf.fonttype": 42,
}
_UNDATED = {"svg": dict.fromkeys(("Creator", "Date", "Format", "Type")), "pdf": {"CreationDate": None}}


@contextmanager
def style() -> Generator[None]:
    """Draw inside this, and text stays text: a dollar sign starts no formula."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A browser finds such a glyph in another font.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def canvas(height: float = 3.2, *, left: float = 0.65, bottom: float = 0.55) -> Axes:
    """The axes of a new drawing. Margins are in inches: automatic layout would draw everything twice."""
    drawing = Drawing((NARROW, height))
    right, top = 0.12, _STRIP + 0.08
    return drawing.add_axes(
        (left / NARROW, bottom / height, 1 - (left + right) / NARROW, 1 - (bottom + top) / height)
    )


def sheet(width: float, height: float) -> Axes:
    """Bare axes that measure inches from the top left corner, below the marks."""
    axes = Drawing((width, height + _STRIP)).add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, width), ylim=(height, -_STRIP))
    axes.set_axis_off()
    return axes


def drawing_of(axes: Axes) -> Drawing:
    drawing: Any = axes.figure
    return drawing


def warning_words(simulated: bool, sound: bool) -> list[str]:
    return ["AUDIT FAILED"] * (not sound) + ["SIMULATED"] * simulated


def mark(drawing: Drawing, simulated: bool, sound: bool, *, exploratory: bool = False) -> None:
    """Write the warnings into the drawing itself, once, so that they travel with it."""
    for earlier in [text for text in drawing.texts if text.get_gid() == "marks"]:
        earlier.remove()
    if text := " · ".join(warning_words(simulated, sound) + ["EXPLORATORY"] * exploratory):
        drawing.text(
            0.985, 0.99, text, ha="right", va="top", size=7.5, weight="bold", color="#9a4300", gid="marks"
        )


def render(drawing: Drawing, format: Literal["svg", "pdf"]) -> bytes:
    """The same drawing always gives the same bytes."""
    out = io.BytesIO()
    with style():
        for axis in (axis for axes in drawing.axes for axis in (axes.xaxis, axes.yaxis)):
            if axis.get_scale() != "linear":
                # These labels are matplotlib's own formulas, such as powers of ten.
                for label in axis.get_ticklabels(which="both"):
                    label.set_parse_math(True)
        drawing.savefig(out, format=format, metadata=_UNDATED[format])
    return out.getvalue()
