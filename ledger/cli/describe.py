"""One readable line for an event of any type, whatever its data holds."""

from collections.abc import Callable
from typing import Any

import orjson

from ...schemas.wording import clip, printable
from ..log.format import Event
from ..log.stubs import MARK

TROUBLE = (".blocked", ".conflict", ".failed", ".dropped", ".interrupted", ".tail_recovered", ".recovered")
WIDTH = 160

Data = dict[str, Any]


def stands_out(event: Event) -> bool:
    return event.type.endswith(TROUBLE)


def describe(event: Event) -> str:
    """Seq, UTC time, `!!` for trouble, type, key and a summary of the data."""
    try:
        summary = _SUMMARIES.get(event.type, _fields)(event.data)
    except (LookupError, TypeError, ValueError, AttributeError):  # the data is not as its type promises
        summary = _fields(event.data)
    if event.data.get(MARK) is True:
        summary = f"(withheld) {_fields(event.data)}"
    mark = "!!" if stands_out(event) else "  "
    start = f"{event.seq:>6} {event.time[:19].replace('T', ' ')} {mark} {clip(event.type, 60):<17}"
    parts = (start, clip(event.key or "", 80), clip(summary, WIDTH))
    return printable("  ".join(filter(None, parts)).rstrip(" "))


def _fields(data: Data) -> str:
    pairs = list(data.items())[:20]
    return " ".join(f"{name}={clip(_json(value), 60)}" for name, value in pairs)


def _json(value: Any) -> str:
    try:
        return orjson.dumps(value[:WIDTH] if isinstance(value, str) else value).decode()
    except TypeError:  # nested more deeply than orjson writes
        return "…"


def _text(content: Any) -> str:
    """The text of a message, on one line."""
    text: str = content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)
    return " ".join(text[: 4 * WIDTH].split())


def _requested(data: Data) -> str:
    request = data["request"]
    return f"attempt {data['attempt']} to {request['model']}: {_text(request['messages'][-1]['content'])}"


def _responded(data: Data) -> str:
    text = _text(data["response"]["content"]) if data["response"] else "(kept as bytes)"
    return f"{data['latency_ms']:.0f} ms, {data['input_tokens']}+{data['output_tokens']} tokens: {text}"


def _registered(data: Data) -> str:
    kind = "simulated" if data["simulated"] else data["source"]
    return f"{data['plan']['study']} ({kind}), seed {data['seed']}"


def _amended(data: Data) -> str:
    changes = (f"{change['key']}: {change['old']} to {change['new']}" for change in data["changes"])
    return "; ".join([data["reason"], *changes])


def _template(text: str) -> Callable[[Data], str]:
    return text.format_map


_SUMMARIES: dict[str, Callable[[Data], str]] = {
    "ledger.created": _template("format {format}, id {id}"),
    "ledger.tail_recovered": _template("{bytes} bytes of an unfinished line, saved as {saved_as}"),
    "ledger.recovered": _template("cut {source} at line {first_bad_line}, leaving out {cut_bytes} bytes"),
    "study.registered": _registered,
    "study.amended": _amended,
    "study.stopped": _template("{reason}"),
    "battery.frozen": lambda data: f"{len(data['questions'])} questions",
    "software.changed": lambda data: f"{_fields(data['old'])} to {_fields(data['new'])}",
    "run.paused": _template("{cause}: {message}"),
    "unit.dropped": _template("{cause}: {detail}"),
    "model.requested": _requested,
    "model.responded": _responded,
    "model.blocked": _template("attempt {attempt}: {cause}"),
    "model.failed": _template("attempt {attempt}: {error}"),
    "http.requested": _template("attempt {attempt}: {method} {path}"),
    "http.responded": _template("HTTP {status} in {latency_ms:.0f} ms"),
    "http.failed": _template("attempt {attempt}: {error}"),
}
