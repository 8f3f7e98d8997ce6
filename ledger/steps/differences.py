"""Where two JSON values differ."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import orjson

from ...schemas.wording import in_a_key


class Difference(NamedTuple):
    key: str
    old: Any
    new: Any

    def sides(self) -> tuple[str, str]:
        """Both values as short JSON, cut to where they begin to differ."""
        old, new = _json(self.old).decode(), _json(self.new).decode()
        same = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
        start = max(0, same - 30) if max(len(old), len(new)) > 80 else 0
        return _excerpt(old, start), _excerpt(new, start)


def differences(old: Any, new: Any, key: str = "") -> Iterator[Difference]:
    """Each dotted key whose values differ. 1, 1.0 and true all differ; a tuple equals its list."""
    if _json(old) == _json(new):
        return
    names = _names(old)
    if names and set(names) == set(_names(new)):
        for name in names:
            part = in_a_key(name)
            yield from differences(old[name], new[name], f"{key}.{part}" if key else part)
    elif _tables(old) and len(_tables(old)) == len(_tables(new)):
        for index, pair in enumerate(zip(_tables(old), _tables(new), strict=True)):
            yield from differences(*pair, f"{key}.{index}")
    else:
        yield Difference(key, old, new)


def _tables(value: Any) -> list[Any]:
    """The entries of a list of tables, such as models or messages."""
    entries = cast("list[Any]", value) if isinstance(value, list) else []
    return entries if all(isinstance(entry, dict) for entry in entries) else []


def _names(value: Any) -> list[str]:
    return list(cast("dict[str, Any]", value)) if isinstance(value, dict) else []


def _json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def _excerpt(text: str, start: int) -> str:
    return ("…" if start else "") + text[start : start + 80] + ("…" if len(text) > start + 80 else "")
