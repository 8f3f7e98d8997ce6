"""A random value that fits a JSON Schema, for the stand-in's replies and tool calls."""

import math
import re
import string
from random import Random
from typing import Any
from urllib.parse import unquote

from ...schemas.messages import Json
from ..models.loose import as_object

_WORDS = ("simulated", "example", "answer", "reason", "sample")
_FORMATS = {
    "date": "2000-01-01",
    "time": "12:00:00Z",
    "date-time": "2000-01-01T12:00:00Z",
    "duration": "P1D",
    "email": "simulated@example.org",
    "hostname": "example.org",
    "uri": "https://example.org/",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_DEEP = 6
"""From this depth on a value is as small as it may be, so that a schema that refers to itself ends."""


def example_of(schema: Json, random: Random) -> Any:
    return _Examples(schema, random).of(schema, 0)


class _Examples:
    def __init__(self, root: Json, random: Random) -> None:
        self._root, self._random = root, random

    def of(self, schema: Any, depth: int) -> Any:
        if depth > 5 * _DEEP:
            return None
        schema, random = dict(as_object(schema)), self._random
        if reference := schema.pop("$ref", None):
            return self.of(_both(self._look_up(reference), schema), depth + 1)
        if parts := schema.pop("allOf", None):
            for part in map(as_object, parts):
                schema = _both(schema, _both(self._look_up(part.get("$ref")), {**part, "$ref": None}))
            return self.of(schema, depth + 1)
        if choices := schema.pop("anyOf", None) or schema.pop("oneOf", None):
            ends = [choice for choice in choices if depth > _DEEP and "$ref" not in as_object(choice)]
            return self.of(_both(schema, as_object(random.choice(ends or choices))), depth + 1)
        if "const" in schema or schema.get("enum"):
            return random.choice(schema.get("enum") or [schema["const"]])
        kinds: Any = schema.get("type") or ("object" if "properties" in schema else "string")
        match (kinds if isinstance(kinds, str) else random.choice(kinds)).lower():
            case "object":
                return self._object(schema, depth + 1)
            case "array":
                return self._array(schema, depth + 1)
            case "integer":
                return self._number(schema, schema.get("multipleOf", 1))
            case "number":
                return self._number(schema, schema.get("multipleOf"))
            case "boolean":
                return random.random() < 0.5
            case "null":
                return None
            case _:
                return self._text(schema)

    def _look_up(self, reference: str | None) -> Json:
        found = self._root if reference else {}
        for name in unquote(reference or "").split("/")[1:]:
            found = as_object(found.get(name.replace("~1", "/").replace("~0", "~")))
        return found

    def _object(self, schema: Json, depth: int) -> Json:
        known, required = as_object(schema.get("properties")), schema.get("required", ())
        names = [*(known if depth <= _DEEP else ()), *required]
        return {
            n: self.of(known.get(n, schema.get("additionalProperties")), depth) for n in dict.fromkeys(names)
        }

    def _array(self, schema: Json, depth: int) -> list[Any]:
        items = [self.of(item, depth) for item in schema.get("prefixItems", ())]
        least = schema.get("minItems", 0)
        wanted = least if depth > _DEEP or items else max(least, self._random.randint(1, 3))
        wanted = min(wanted, schema.get("maxItems", wanted))
        for _ in range(50 * wanted):
            if len(items) < wanted:
                item = self.of(schema.get("items"), depth)
                items += [] if schema.get("uniqueItems") and item in items else [item]
        return items

    def _number(self, schema: Json, step: float | None) -> float:
        lows = [schema[name] for name in ("minimum", "exclusiveMinimum") if name in schema]
        highs = [schema[name] for name in ("maximum", "exclusiveMaximum") if name in schema]
        span = 10 * (step or 0.1)
        low = max(lows, default=min(0, min(highs, default=span) - span))
        high = min(highs, default=low + span)
        if step is None:
            exact = self._random.uniform(low, high)
            return round(exact, 2) if low < round(exact, 2) < high else exact
        first, last = math.ceil(low / step), math.floor(high / step)
        first += first * step == schema.get("exclusiveMinimum")
        last -= last * step == schema.get("exclusiveMaximum")
        return self._random.randint(first, max(first, last)) * step

    def _text(self, schema: Json) -> str:
        least, most = schema.get("minLength", 0), schema.get("maxLength")
        word = _FORMATS.get(schema.get("format", "")) or self._random.choice(_WORDS).ljust(least, "x")[:most]
        if "pattern" not in schema:
            return word
        pattern = schema["pattern"]
        runs = [character * n for character in string.ascii_letters + string.digits for n in range(1, 11)]
        tries = [*map(str, schema.get("examples", ())), word, *re.findall(r"\w+", pattern), *runs]
        fitting = [t for t in tries if re.search(pattern, t) and least <= len(t) <= (most or len(t))]
        return self._random.choice(fitting or [word])


def _both(one: Json, other: Json) -> Json:
    properties = {**one.get("properties", {}), **other.get("properties", {})}
    required = [*one.get("required", ()), *other.get("required", ())]
    return {**one, **other, **({"properties": properties, "required": required} if properties else {})}
