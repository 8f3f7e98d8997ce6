"""From a unit's events to its transcript. Anyone may append an event, so no field's shape is trusted."""

from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from ...ledger.cli.describe import MISSHAPEN, stands_out
from ...ledger.log.format import Event
from ...ledger.log.stubs import MARK
from ...ledger.models.received import body_of
from ...ledger.models.turns import Part, Turn, as_json_text, reply_turns, request_settings, request_turns
from ...ledger.steps.history import family
from ...ledger.steps.texts import whole_request
from ...schemas.events import UNIT
from .index import Index, Unit
from .model import Call, ShownAttempt, ShownEvent, Transcript


def read_transcript(index: Index, unit: Unit) -> Transcript:
    reader = _Reader(index, unit.name)
    for event in index.events(unit.seqs[:]):
        reader.see(event)
    return Transcript(unit, reader.entries)


def is_withheld(event: Event) -> bool:
    return event.data.get(MARK) is True


def fields_of(data: Mapping[str, Any]) -> str:
    """One line of names and JSON values. A name that starts with an underscore is the engine's own."""
    pairs = ((name, value) for name, value in data.items() if not name.startswith("_"))
    return ", ".join(f"{name} = {as_json_text([value])[1:-1]}" for name, value in pairs)


class _Reader:
    def __init__(self, index: Index, name: str) -> None:
        self._index, self._name = index, name
        self.entries: list[Call | ShownEvent] = []
        self._calls: dict[tuple[str, str | None], Call] = {}
        self._requests: dict[str | None, Any] = {}
        self._conversations: dict[tuple[Turn, ...], Call] = {}
        self._stored_text = cache(index.stored_text)

    def see(self, event: Event) -> None:
        if family(event.type) in ("model.", "http.") and event.type != "model.skipped":
            with suppress(*MISSHAPEN):
                return self._see_attempt(event)
        note = ShownEvent(event.key or "", [event.seq], event.type, fields_of(event.data), is_withheld(event))
        call = self._calls.get(("model.", event.key))
        if call and family(event.type) == event.type and call.attempts[-1].outcome == "responded":
            call.readings.append(note)
            call.seqs.append(event.seq)
        else:
            if family(event.type) == "unit." and event.data.get(UNIT) == self._name:
                note.inner_unit = str(event.data.get("unit"))
            self.entries.append(note)

    def _see_attempt(self, event: Event) -> None:
        step = family(event.type), event.key
        if event.type.endswith(".requested"):
            call = self._calls.get(step) or self._new_call(event)
            attempt = ShownAttempt(int(event.data.get("attempt", len(call.attempts) + 1)))
            call.attempts.append(attempt)
            if step not in self._calls:
                self.entries.append(self._calls.setdefault(step, call))
        else:
            call = self._calls[step]
            number = event.data.get("attempt", call.attempts[-1].number)
            attempt = {each.number: each for each in call.attempts}[number]
            _settle(attempt, event)
        attempt.seqs.append(event.seq)
        call.seqs.append(event.seq)

    def _new_call(self, event: Event) -> Call:
        data = event.data
        call = Call(event.key or "", [], is_to_a_model=event.type == "model.requested")
        if is_withheld(event):
            call.withheld, call.target = True, str(data.get("model") or "")
        elif call.is_to_a_model:
            request = self._whole_request(event)
            settings = request_settings(request)
            call.target = str(settings.pop("model", None) or data.get("model") or "")
            call.settings = fields_of(settings)
            self._set_turns(call, request_turns(request))
        else:
            call.target = f"{data['method']} {data['path']}"
            if data["request"] is not None:
                call.turns = [Turn("request", (Part("other", as_json_text(data["request"])),))]
        return call

    def _whole_request(self, event: Event) -> dict[str, Any]:
        """A call outside any unit can continue calls that have transcripts of their own."""
        chain = [event]
        while (link := chain[-1].data.get("continues")) and link["key"] not in self._requests:
            earlier = self._index.events(
                seq for seq in self._index.units[link["key"]].seqs if seq < chain[-1].seq
            )
            chain.append({each.type: each for each in reversed(earlier)}["model.requested"])
        for each in reversed(chain):
            self._requests[each.key] = whole_request(each.data, self._stored_text, self._requests.__getitem__)
        return self._requests[event.key]

    def _set_turns(self, call: Call, turns: list[Turn]) -> None:
        """Set apart the turns of an earlier call, so that a long conversation is not told over and over."""
        call.turns = turns
        for length in range(len(turns) - 1, 0, -1):
            if turns[length].role == "assistant" and (
                before := self._conversations.get(tuple(turns[:length]))
            ):
                reply = before.attempts[-1].reply
                shown = length + len(reply) * (turns[length : length + len(reply)] == reply)
                call.continues, call.earlier, call.turns = before.key, turns[:shown], turns[shown:]
                break
        self._conversations[tuple(turns)] = call


def _settle(attempt: ShownAttempt, event: Event) -> None:
    data, (service, _, outcome) = event.data, event.type.partition(".")
    status = data.get("status") or 0
    facts = ", ".join(outcome_facts(event))
    attempt.outcome, attempt.facts = f"HTTP {status}" if service == "http" and status else outcome, facts
    attempt.trouble = stands_out(event) or status >= 400
    attempt.withheld = is_withheld(event)
    if attempt.withheld:
        return
    body = body_of(data)
    attempt.reply = reply_turns(body) if service == "model" else []
    if attempt.reply:
        attempt.body = ""
    elif body is not None:
        attempt.body = as_json_text(body)
    elif data.get("response_base64"):
        attempt.body = b64decode(data["response_base64"]).decode(errors="replace")


def outcome_facts(event: Event) -> Iterator[str]:
    data = event.data
    if event.type.endswith(".interrupted"):
        yield "the process died before it had an outcome"
    if cause := data.get("cause") or data.get("error"):
        yield str(cause)
    if data.get("truncated") or data.get("stop_reason") == "max_tokens":
        yield "CUT OFF at the token limit"
    if data.get("fits_schema") is False:
        yield "does not fit the schema"
    if data.get("reused"):
        yield f"reused from event {data['reused']} of the earlier ledger"
    if data.get("latency_ms") is not None:
        yield f"{data['latency_ms']:,.0f} ms"
    if data.get("input_tokens") is not None and data.get("output_tokens") is not None:
        yield f"{data['input_tokens']:,} + {data['output_tokens']:,} tokens"
    if data.get("cost_usd"):
        yield f"${data['cost_usd']:.6f}"
