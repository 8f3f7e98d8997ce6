"""One readable line for an event of any type, whatever its data holds."""

import re
from collections.abc import Callable
from typing import Any, cast

import orjson

from ...schemas.wording import clip, printable
from ..log.format import Event
from ..log.stubs import MARK

TROUBLE = (".blocked", ".conflict", ".failed", ".dropped", ".interrupted", ".tail_recovered", ".recovered")
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, RecursionError)
"""What reading an event raises if its data is not as its type promises."""
WIDTH = 160
_REFERENCE = re.compile("⟦[0-9a-f]+:[0-9]+:[0-9]+⟧")

Data = dict[str, Any]


def stands_out(event: Event) -> bool:
    return event.type.endswith(TROUBLE)


def describe(event: Event) -> str:
    """Seq, UTC time, `!!` for trouble, type, key and a summary of the data."""
    mark = "!!" if stands_out(event) else "  "
    start = f"{event.seq:>6} {event.time[:19].replace('T', ' ')} {mark} {clip(event.type, 60):<17}"
    parts = (start, clip(_step(event), 80), clip(summary(event), WIDTH))
    return printable("  ".join(filter(None, parts)).rstrip(" "))


def summary(event: Event) -> str:
    if event.data.get(MARK) is True:
        return f"(withheld) {_fields(event.data)}"
    try:
        return _SUMMARIES.get(event.type, _fields)(event.data)
    except MISSHAPEN:
        return _fields(event.data)


def _step(event: Event) -> str:
    """The key, and the unit that it belongs to unless the key shows it."""
    key, unit = event.key or "", event.data.get("_unit")
    return f"{key} in {unit}".lstrip() if isinstance(unit, str) and f"/{unit}/" not in f"/{key}/" else key


def _fields(data: Data) -> str:
    pairs = [(name, value) for name, value in data.items() if name not in ("_salt", "_unit")][:20]
    return " ".join(f"{name}={clip(_json(value), 60)}" for name, value in pairs)


def _json(value: Any) -> str:
    try:
        return orjson.dumps(value[:WIDTH] if isinstance(value, str) else value).decode()
    except TypeError:  # nested more deeply than orjson writes
        return "…"


def _text(content: Any) -> str:
    """The text of a message in any API's layout, on one line. Text that is stored apart shows as […]."""
    if isinstance(content, dict):
        message = cast(Data, content)
        return _text(next(filter(None, map(message.get, ("text", "content", "parts", "output"))), ""))
    text: str = content if isinstance(content, str) else " ".join(map(_text, content))
    return " ".join(_REFERENCE.sub("[…]", text[: 4 * WIDTH]).split())


def _attempt(data: Data) -> str:
    return f"attempt {data['attempt']}{' (reused)' if 'reused' in data else ''}"


def _requested(data: Data) -> str:
    request = data["request"]
    turns = request.get("messages") or request.get("contents") or request["input"]
    last = turns if isinstance(turns, str) else turns[-1]
    return f"{_attempt(data)} to {data.get('model') or request['model']}: {_text(last)}"


def _responded(data: Data) -> str:
    text = _text(data.get("text") or data["response"] or "(kept as bytes)")
    marks = "".join(f", {mark}" for mark in ("truncated", "reused") if data.get(mark))
    return (
        f"{data['latency_ms']:.0f} ms, {data['input_tokens']}+{data['output_tokens']} tokens{marks}: {text}"
    )


def _battery(data: Data) -> str:
    return f"{len(data['questions'])} questions" if data.get("questions") else f"fingerprint {data['sha256']}"


def _stored(data: Data) -> str:
    text = data.get("text")
    return "not text" if text is None else f"{len(text):,} characters: {_text(text)}"


def _registered(data: Data) -> str:
    kind = "simulated" if data["simulated"] else data["source"]
    derived = f", derived from {data['derived']['ledger']}" if data.get("derived") else ""
    return f"{data['plan']['study']} ({kind}), seed {data['seed']}{derived}"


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
    "battery.frozen": _battery,
    "row.frozen": lambda data: _fields(data["values"]),
    "file.stored": _stored,
    "text.stored": _stored,
    "work.done": lambda data: f"{_attempt(data)}: {_json(data['result'])}",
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
