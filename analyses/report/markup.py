"""HTML for the report and for a notebook. Every value is escaped unless it is made Markup here."""

import re
import shlex
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2
import orjson
from markupsafe import Markup

from ...schemas.wording import clip, printable
from ..display import Column, columns
from ..results import Figure, Result, Table

ROWS = 500
"""A table shows no more rows than this."""
_COLUMNS = 40
_CELL = 300
_TABLE_CHARACTERS = 50_000


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def source(name: str) -> Markup:
    """One of our own style sheets or scripts."""
    return Markup(_LOADER.get_source(_environment(), name)[0])


def notebook_result(result: Result) -> str:
    return render("notebook.html", result=result, style=source("results.css"))


def notebook_figure(figure: Figure) -> str:
    return render("notebook.html", figure=figure, style=source("results.css"))


def script_data(data: Any) -> Markup:
    """JSON that nothing in it can break out of: inside a script element, only `<` has a meaning."""
    return Markup(orjson.dumps(data).decode().replace("<", "\\u003c"))


def _inline_svg(figure: Figure) -> Markup:
    from .drawing import render

    svg = render(figure.drawing, "svg").decode()
    svg = re.sub(r"\n\s*(?=<|[MLCQz][ \n])", " ", svg[svg.index("<svg") :])
    # matplotlib's one style rule would apply to the whole page, and its group ids repeat in every figure.
    return Markup(re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"', "", svg))


def _shown(table: Table) -> list[Column]:
    """The corner of a table that the page has room for."""
    corner = columns(table.frame[:ROWS, :_COLUMNS])
    corner = [column._replace(cells=[clip(cell, _CELL) for cell in column.cells]) for column in corner]
    rows, room = 0, _TABLE_CHARACTERS
    for row in zip(*(column.cells for column in corner), strict=True):
        room -= sum(len(cell) + 1 for cell in row)
        rows += room >= 0
    return [column._replace(cells=column.cells[:rows]) for column in corner]


def _as_text(value: object) -> object:
    """Control characters and bidirectional overrides are spelled out, as they are on a terminal."""
    return printable(value, keep_newlines=True) if type(value) is str else value


_LOADER = jinja2.PackageLoader(__name__.rpartition(".")[0])
_FILTERS: dict[str, Callable[..., Any]] = {
    "svg": _inline_svg,
    "shown": _shown,
    "clip": clip,
    # A browser would break a line after a number's minus sign, or inside 2e-06.
    "numbers_apart": re.compile(r"(-?\d[\d.]*e-\d+|(?<!\w)-\d[\d.]*)").split,
    "quoted": shlex.quote,
    "script_data": script_data,
    "thousands": "{:,}".format,
}


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=_LOADER,
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(_FILTERS)  # pyright: ignore[reportUnknownMemberType]
    return environment
