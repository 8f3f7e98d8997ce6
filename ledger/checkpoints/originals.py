"""Confirming that a withheld copy is of the same ledger as an original, and that its stubs tell the truth."""

from typing import Any, cast

from ...schemas.errors import CheckFailed, InputError
from ..log.format import Event, Position
from ..log.reader import StrPath, parse_in, read_lines
from ..log.stubs import BLANKED, MARK, PLACEHOLDER, closing_event, is_stub
from ..log.verify import verify

MAY_BE_LEFT_OUT = {
    "model": ("request", "response", "response_base64", "headers", "continues", "texts"),
    "http": ("request", "response", "response_base64", "headers"),
    "row": ("values",),
    "battery": ("sha256",),
}
"""By the first word of a type: the fields that a stub may empty, numbers and all."""


def check_original(copy: StrPath, original: StrPath) -> int:
    """Raise CheckFailed unless each line of the copy is the original's, or a true stub of it.

    Returns how many later events the original has, which the copy does not hold.
    """
    copied, whole = verify(copy).require(), verify(original).require()
    closing = closing_event(copy)
    if closing is None or not copied.withheld:
        raise InputError(f"{copy} is not a withheld copy. Name the copy first, and the original after it.")
    if whole.withheld:
        raise InputError(f"{original} is itself a withheld copy, so it cannot confirm another.")
    size = closing.seq - 1
    start = verify(original, until=size).end
    if (start.seq, start.hash) != (size, closing.prev):
        raise CheckFailed(f"{copy} is not a copy of {original}: they do not share event {size:,}.")
    texts = _Texts()
    shown = read_lines(copy, end=Position(0, size, closing.prev))
    for (_, line), (_, source) in zip(shown, read_lines(original, end=start), strict=True):
        if line != source:
            event, true = parse_in(copy, line), parse_in(original, source)
            if problem := _untruth(event, true, texts) if is_stub(line) else "it is another line":
                raise CheckFailed(f"{copy} is not true to {original} at line {true.seq}: {problem}.")
    return whole.events - size


class _Texts:
    """Which text each placeholder stands for. No text has two, and none stands for two texts."""

    def __init__(self) -> None:
        self._text_of: dict[str, str] = {}
        self._placeholder_of: dict[str, str] = {}

    def shows(self, kept: Any, true: Any) -> bool:
        """Whether a value is the true one, but for texts that are withheld."""
        if isinstance(kept, dict) and isinstance(true, dict):
            kept, true = cast("dict[str, Any]", kept), cast("dict[str, Any]", true)
            return self.shows([*kept, *kept.values()], [*true, *true.values()])
        if isinstance(kept, list) and isinstance(true, list):
            kept, true = cast("list[Any]", kept), cast("list[Any]", true)
            return len(kept) == len(true) and all(map(self.shows, kept, true))
        if isinstance(kept, str) and isinstance(true, str) and kept != true:
            return self._stands_for(kept, true) or _is_blanked(kept, true)
        return type(cast("object", kept)) is type(cast("object", true)) and kept == true

    def is_part_of(self, kept: Any, true: Any) -> bool:
        """Like `shows`, but a value may be null, and an object may lack keys."""
        if isinstance(kept, dict) and isinstance(true, dict):
            kept, true = cast("dict[str, Any]", kept), cast("dict[str, Any]", true)
            return all(name in true and self.is_part_of(value, true[name]) for name, value in kept.items())
        return kept is None or self.shows(kept, true)

    def _stands_for(self, kept: str, true: str) -> bool:
        found = PLACEHOLDER.fullmatch(kept)
        return (
            found is not None
            and found[2] == str(len(true))
            and self._text_of.setdefault(kept, true) == true
            and self._placeholder_of.setdefault(true, kept) == kept
        )


def _is_blanked(kept: str, true: str) -> bool:
    return len(kept) == len(true) and all(
        mark in (BLANKED, char) for mark, char in zip(kept, true, strict=True)
    )


def _untruth(stub: Event, true: Event, texts: _Texts) -> str | None:
    for name in ("time", "type", "key", "prev", "hash"):
        if getattr(stub, name) != getattr(true, name):
            return f"the stub's {name} is not the original's"
    optional = MAY_BE_LEFT_OUT.get(true.type.partition(".")[0], ())
    kept = {name: value for name, value in stub.data.items() if name != MARK}
    for name in optional:
        if not texts.is_part_of(kept.pop(name, None), true.data.get(name)):
            return f"the stub's {name} is not the original's"
    rest = {name: value for name, value in true.data.items() if name not in (*optional, "_salt")}
    return None if texts.shows(kept, rest) else "the stub's values are not the original's"
