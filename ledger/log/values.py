"""Which values JSON holds exactly, so that every parser reads back what was written."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from math import isfinite
from numbers import Integral
from typing import Any, cast

import orjson

from ...schemas.errors import InputError

MAX_DEPTH = 100
"""Levels of objects and lists in an event's `data`, which is itself the first."""

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_NO_PUNCTUATION = bytes(range(256)).translate(None, b'"{[,+')
_SCALARS: frozenset[object] = frozenset({str, int, bool, type(None)})


def check_exact(value: Any, *, depth: int = 0) -> None:
    """Raise InputError, naming the field, unless JSON holds `value` exactly `depth` levels into `data`."""
    write_exact(value, depth=depth)


def write_exact(value: Any, *, depth: int = 0, name: str = "data") -> bytes:
    """Compact JSON of `value`. Raises InputError rather than change anything in it."""
    try:
        # orjson refuses bad keys, text and integers itself, but writes NaN as null and a date as text.
        if _are_plain((value,), MAX_DEPTH - depth):
            return orjson.dumps(value)
    except TypeError:
        pass
    return orjson.dumps(_made_plain(value, name, MAX_DEPTH - depth))


def as_stored(value: Any, *, name: str = "data") -> Any:
    """The value as a resume will read it back. What JSON cannot hold exactly is refused."""
    return orjson.loads(write_exact(value, name=name))


def read_exact(raw: bytes) -> Any:
    """Parse JSON. Raises ValueError if it is not JSON, or if two parsers could read it differently.

    One level more than MAX_DEPTH is allowed, so that `raw` can be a whole line of a ledger.
    """
    try:
        value = orjson.loads(raw)
        shallow = raw.count(b"{") + raw.count(b"[") <= MAX_DEPTH
        if (orjson.dumps(value) if shallow else write_exact(value, depth=-1)) == raw:
            return value
    except (ValueError, InputError):
        pass
    # orjson hides a repeated key, rounds a huge integer, and names no field. The slower parser shows all.
    try:
        write_exact(json.loads(raw.decode(), object_pairs_hook=_without_repeats), depth=-1, name="$")
    except UnicodeError:
        raise ValueError("it is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg} at character {error.pos + 1})") from None
    except InputError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None
    return orjson.loads(raw)


def compacted(raw: bytes) -> bytes | None:
    """write_exact(read_exact(raw)) for the JSON of an event's data, but quicker. None if in doubt.

    orjson changes two things silently. It drops a repeated key, and with it two quotation marks. It rounds a
    huge integer, which then gains the plus sign of an exponent. Either shows in the punctuation.
    """
    try:
        compact = orjson.dumps(orjson.loads(raw))
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    marks = compact.translate(None, _NO_PUNCTUATION)
    if compact != raw and (marks != raw.translate(None, _NO_PUNCTUATION) or rb"\u0022" in raw):
        return None
    shallow = len(marks) <= MAX_DEPTH or marks.count(b"{") + marks.count(b"[") <= MAX_DEPTH
    return compact if shallow else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:80]!r} is repeated")
    return found


def _are_plain(items: Iterable[Any], levels: int) -> bool:
    """Whether `items` hold only built-in JSON types and finite floats, within `levels`.

    Every append pays for this loop, so it calls itself for containers only.
    """
    for item in items:
        if (kind := type(item)) in _SCALARS:  # pyright: ignore[reportUnknownVariableType]
            continue
        if kind is dict or kind is list:
            if levels < 1 or not _are_plain(item.values() if kind is dict else item, levels - 1):
                return False
        elif kind is not float or not isfinite(item):
            return False
    return True


def _made_plain(value: object, field: str, levels: int) -> Any:
    """A copy in built-in types, for tuples, numpy numbers and the like; or the refusal."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        if _SURROGATE.search(value):
            raise _refusal(field, "holds a lone surrogate, which UTF-8 cannot hold; encode the text first")
        return str.__str__(value)
    if isinstance(value, float):
        if not isfinite(value):
            raise _refusal(field, f"is {value}, which JSON cannot hold; use null or text")
        return float(value)
    if isinstance(value, Integral):
        if not -(2**63) <= int(value) < 2**64:
            raise _refusal(field, "is an integer beyond 64 bits, which parsers round; write it as text")
        return int(value)
    if not isinstance(value, dict | list | tuple):
        kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
        raise _refusal(field, f"is of type {kind}, which JSON cannot hold; convert it first")
    if levels < 1:
        raise _refusal(field, f"is nested more than {MAX_DEPTH} levels deep; flatten it")
    if not isinstance(value, dict):
        items = cast(list[object], value)
        return [_made_plain(item, f"{field}[{i}]", levels - 1) for i, item in enumerate(items)]
    plain: dict[str, Any] = {}
    for key, item in cast(dict[object, object], value).items():
        if not isinstance(key, str):
            raise _refusal(field, f"has a key of type {type(key).__name__}; JSON keys are text")
        inner = f"{field}.{key[:80]}".removeprefix(".")
        plain[_made_plain(key, inner, 0)] = _made_plain(item, inner, levels - 1)
    return plain


def _refusal(field: str, reason: str) -> InputError:
    return InputError(f"{field[:200].encode(errors='backslashreplace').decode()} {reason}")
