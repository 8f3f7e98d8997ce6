"""The texts in each file of a package, decoded, so that no escape hides one from a search."""

import csv
import json
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from pathlib import Path
from typing import Any, cast

import orjson
import polars as pl

from ...ledger.log.format import MAX_EVENT_BYTES

_DATA_ADDRESS = re.compile(r"data:([\w/.+-]+);base64,([A-Za-z0-9+/=]+)")
_SCRIPT_DATA = re.compile(r'<script[^>]*type="application/json"[^>]*>(.*?)</script>', re.DOTALL)


def texts_in(file: Path, *, is_ledger: bool = False) -> Iterator[tuple[str, str]]:
    """Each text, after its place in the file."""
    if is_ledger:
        with file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                event = orjson.loads(line)
                yield from ((f", line {number}", text) for text in _in_json([event["key"], event["data"]]))
    else:
        yield from (("", text) for text in _in_content(file.read_bytes(), file.suffix.lower()))


def _in_content(content: bytes, suffix: str) -> Iterator[str]:
    text = content.decode(errors="replace")
    if suffix == ".parquet":
        with suppress(pl.exceptions.PolarsError):
            for row in pl.read_parquet(content).iter_rows():
                yield from _in_json(list(row))
    elif suffix in (".html", ".svg"):
        for media_type, data in _DATA_ADDRESS.findall(text):
            with suppress(ValueError):
                yield from _in_content(b64decode(data), "." + re.split(r"[/.]", media_type)[-1])
        for data in _SCRIPT_DATA.findall(text):
            yield from _in_json(data)
        yield unescape(_DATA_ADDRESS.sub("", text))
    elif suffix == ".csv":
        csv.field_size_limit(MAX_EVENT_BYTES)
        with suppress(csv.Error):
            yield from _in_json([cell for row in csv.reader(text.splitlines(keepends=True)) for cell in row])
    elif suffix not in (".png", ".jpeg", ".gif", ".webp", ".pdf"):
        yield from _in_json(text)


def _in_json(value: Any) -> Iterator[str]:
    """Keys too, and the texts of any JSON that is itself held as text."""
    if isinstance(value, dict):
        value = [*cast("dict[str, Any]", value), *cast("dict[str, Any]", value).values()]
    if isinstance(value, list):
        for item in cast("list[Any]", value):
            yield from _in_json(item)
    elif isinstance(value, str):
        yield value
        if "\\" in value and value.startswith(("{", "[", '"')):
            with suppress(ValueError, RecursionError):
                yield from _in_json(json.loads(value))
