"""Reading a provider's JSON, which may have any shape. A reply was paid for, so nothing here raises."""

import json
from collections.abc import Iterator
from typing import Any, cast

from ...schemas.messages import Json
from .received import as_text


def at(value: Any, *path: str) -> Any:
    for name in path:
        value = as_object(value).get(name)
    return value


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}  # pyright: ignore[reportUnknownVariableType]


def objects(value: Any) -> list[Json]:
    items = cast("list[Any]", value) if isinstance(value, list) else []
    return [cast("Json", item) for item in items if isinstance(item, dict)]


def first(value: Any) -> Json:
    return next(iter(objects(value)), Json())


def label(value: Any) -> str | None:
    """A short text, such as a name or an error message."""
    return as_text(value[:1000]) if isinstance(value, str) else None


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**31 else None


def parsed_object(value: Any) -> Json | None:
    """An object, given as it is or as JSON text."""
    try:
        value = json.loads(value or "{}") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None
    return cast("Json", value) if isinstance(value, dict) else None


def objects_within(value: Any) -> Iterator[Json]:
    """Every object at any depth."""
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            yield (found := cast("Json", value))
            waiting.extend(found.values())
        elif isinstance(value, list):
            waiting.extend(cast("list[Any]", value))


def stated(**fields: Any) -> Json:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
