"""HTML for the report, the viewer and a notebook. Every value is escaped unless it is made Markup here."""

import base64
import hashlib
import re
import shlex
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import orjson
import polars as pl
from markupsafe import Markup

from ...schemas.wording import clip, counted, plural, printable
from .text import Column, column_blocks, columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Drawing

ROWS = 500
"""A table shows no more rows than this."""
_COLUMNS = 40
_CELL = 300
_TABLE_CHARACTERS = 50_000
_TEMPLATES = Path(__file__).with_name("templates")
_EMBEDDED_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]*")


def source(name: str, folder: Path = _TEMPLATES) -> Markup:
    """One of our own style sheets or scripts."""
    return Markup((folder / name).read_text(encoding="utf-8"))


def script_hash(script: str) -> str:
    """How a content security policy names the one script that may run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def for_a_notebook(**shown: object) -> str:
    """HTML for a `result` or for a `figure`."""
    return environment().get_template("notebook.html").render(shown, style=source("results.css"))


def script_data(data: Any) -> Markup:
    """JSON that nothing in it can break out of: inside a script element, only `<` has a meaning."""
    return Markup(orjson.dumps(data).decode().replace("<", "\\u003c"))


def _inline_svg(drawing: "Drawing") -> Markup:
    from .drawing import render

    svg = render(drawing, "svg").decode()
    svg = re.sub(r"\n\s*(?=<|[MLCQz][ \n])", " ", svg[svg.index("<svg") :])
    # matplotlib's one style rule would apply to the whole page, and its group ids repeat in every figure.
    return Markup(re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"', "", svg))


def _shown(frame: pl.DataFrame) -> list[Column]:
    """The corner of a table that the page has room for."""
    corner = columns(frame[:ROWS, :_COLUMNS])
    corner = [column._replace(cells=[clip(cell, _CELL) for cell in column.cells]) for column in corner]
    rows, room = 0, _TABLE_CHARACTERS
    for row in zip(*(column.cells for column in corner), strict=True):
        room -= sum(len(cell) + 1 for cell in row)
        rows += room >= 0
    return [column._replace(cells=column.cells[:rows]) for column in corner]


def _as_text(value: object) -> object:
    """Control characters and bidirectional overrides are spelled out, as they are on a terminal."""
    if type(value) is not str or value.isprintable():
        return value
    return "\t".join(printable(piece, keep_newlines=True) for piece in value.split("\t"))


_FILTERS: dict[str, Callable[..., Any]] = {
    "svg": _inline_svg,
    "shown": _shown,
    "column_blocks": column_blocks,
    "clip": clip,
    "counted": counted,
    "plural": plural,
    # A browser would break a line after a number's minus sign, or inside 2e-06.
    "numbers_apart": re.compile(r"(-?\d[\d.]*e-\d+|(?<!\w)-\d[\d.]*)").split,
    "quoted": shlex.quote,
    "script_data": script_data,
    "thousands": "{:,}".format,
}


@cache
def environment(*folders: Path) -> jinja2.Environment:
    """The shared templates, and any in `folders`."""
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, _TEMPLATES]),
        auto_reload=False,
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(_FILTERS)  # pyright: ignore[reportUnknownMemberType]
    made.tests.update(embedded_image=_EMBEDDED_IMAGE.fullmatch)  # pyright: ignore
    return made
