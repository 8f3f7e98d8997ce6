"""What the headers of a reply say about waiting, and about the provider's rate limits."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART_OF_A_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)")
_FIELDS = ("limit", "remaining", "reset")
_SPELLINGS = {
    f"{name.format(kind=kind, field='remaining')}": (
        kind,
        [name.format(kind=kind, field=field) for field in _FIELDS],
    )
    for name in ("anthropic-ratelimit-{kind}-{field}", "x-ratelimit-{field}-{kind}")
    for kind in ("requests", "tokens", "input-tokens", "output-tokens")
}


class Allowance(NamedTuple):
    """One of a provider's limits, as it stood when a request arrived."""

    kind: str
    """What it counts: requests, tokens, input-tokens or output-tokens."""
    limit: float | None
    remaining: float
    reset_seconds: float | None
    """How long until all of it is back."""


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply asks us to wait, whether it gives milliseconds, seconds or a date."""
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    return _seconds(headers.get("retry-after"), headers)


def allowances(headers: Mapping[str, str]) -> Iterator[Allowance]:
    for name in _SPELLINGS.keys() & headers.keys():
        kind, names = _SPELLINGS[name]
        limit, remaining, reset = map(headers.get, names)
        if (left := _number(remaining)) is not None:
            yield Allowance(kind, _number(limit), left, _seconds(reset, headers))


def _seconds(text: str | None, headers: Mapping[str, str]) -> float | None:
    """Read "1.5", "6m0s" or a date. A date is taken by the server's clock, if the reply shows that."""
    if text is None:
        return None
    if (number := _number(text)) is not None:
        return number
    if text and not _PART_OF_A_DURATION.sub("", text):
        return sum(float(count) * _SECONDS_IN[unit] for count, unit in _PART_OF_A_DURATION.findall(text))
    if (moment := _moment(text)) is None:
        return None
    now, there = datetime.now(UTC), _moment(headers.get("date", ""))
    if there and abs((now - there).total_seconds()) > 2:  # That header has whole seconds only.
        now = there
    return max(0.0, (moment - now).total_seconds())


def _moment(text: str) -> datetime | None:
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        if text is not None and 0 <= float(text) < math.inf:
            return float(text)
    return None
