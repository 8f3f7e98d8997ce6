"""Requests as they are stored: long text stands once, and a conversation refers to its earlier turns."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, cast

REFERENCE = re.compile(r"⟦([0-9a-f]+):(\d{1,9}):(\d{1,9})⟧")


def reference(id: str, start: int, length: int) -> str:
    return f"⟦{id}:{start}:{length}⟧"


def is_shortened(data: Mapping[str, Any]) -> bool:
    return bool(data.get("texts") or data.get("continues"))


def whole_request(
    data: Mapping[str, Any], text_of: Callable[[str], str], earlier: Callable[[str], Mapping[str, Any]]
) -> dict[str, Any]:
    """The body that a `model.requested` stands for. Raises LookupError or TypeError if the log lacks a part.

    `text_of` gives a stored text by its id, and `earlier` the whole request of a call by its key.
    """

    def expand(found: re.Match[str]) -> str:
        start, length = int(found[2]), int(found[3])
        if len(piece := text_of(found[1])[start : start + length]) != length:
            raise LookupError(found[0])
        return piece

    request = data["request"]
    if data.get("texts"):
        request = with_strings(request, lambda text: REFERENCE.sub(expand, text))
    if continues := data.get("continues"):
        field = continues["field"]
        request = {**request, field: [*earlier(continues["key"])[field], *request[field]]}
    return request


def strings_in(value: Any) -> Iterator[str]:
    """Every text in a JSON value, apart from the names of fields."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in cast("Iterable[Any]", value.values() if isinstance(value, dict) else value):
            yield from strings_in(item)


def with_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value with each string changed, apart from the names of fields."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [with_strings(item, change) for item in cast("list[Any]", value)]
    if isinstance(value, dict):
        return {name: with_strings(item, change) for name, item in cast("dict[str, Any]", value).items()}
    return value
