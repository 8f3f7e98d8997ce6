"""Holding the logged events of one step against what the study asks for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from ..log.format import Event
from ..models.calls import ModelCall
from .differences import differences
from .state import MIXED_SOURCES, REQUESTS, State


class Finding(NamedTuple):
    """A way in which the log is not what the study gives."""

    kind: str
    seqs: Sequence[int]
    text: str


def match_note(logged: Sequence[Event], type: str, data: Mapping[str, Any]) -> Iterator[Finding]:
    yield from _compare(logged[0], type, data, logged[0].data)
    if logged[1:]:
        yield Finding(
            "repeated_event", [e.seq for e in logged], f"{type} {logged[0].key} is logged more than once"
        )


def match_attempts(
    logged: Sequence[Event], intent: Mapping[str, Any], settles: Callable[[Event], bool]
) -> Iterator[Finding]:
    """Each attempt asks for `intent`, has at most one outcome, and follows only one that settled nothing."""
    end, attempts, waiting = None, 0, False
    for event in logged:
        if event.type in REQUESTS:
            yield from _compare(event, event.type, intent, {name: event.data.get(name) for name in intent})
            attempts += 1
            if end:
                yield Finding(
                    "second_attempt",
                    [end.seq, event.seq],
                    f"{event.key} was attempted again after {end.type}",
                )
            in_turn, waiting = not waiting and event.data["attempt"] == attempts, True
        else:
            skip = event.type == "model.skipped"
            in_turn = not (waiting or end) if skip else waiting and event.data["attempt"] == attempts
            end, waiting = end or (event if settles(event) else None), False
        if not in_turn:
            text = f"{event.type} {event.key} does not follow from the attempts before it"
            yield Finding("attempt_out_of_turn", [event.seq], text)


def match_replies(logged: Sequence[Event], call: ModelCall, state: State) -> Iterator[Finding]:
    """What was logged about a model's reply must follow from the reply."""
    for event in logged:
        data = event.data
        if "status" not in data or (
            data.get("error") == MIXED_SOURCES and state.mixes("model.responded", data)
        ):
            continue
        type, reading = call.read(data)
        if data["status"] is None:  # Only the run knew why no reply came, and whether it connected.
            del reading["error"], reading["cost_usd"]
        elif data.get("reused"):  # The earlier ledger paid for it.
            reading["cost_usd"] = 0.0
        if data.get("cut_as_planned"):
            reading.setdefault("cut_as_planned", False)
        yield from _compare(event, type, reading, {name: data.get(name) for name in reading})


def _compare(
    event: Event, type: str, expected: Mapping[str, Any], found: Mapping[str, Any]
) -> Iterator[Finding]:
    if type != event.type:
        yield Finding(
            "mismatch", [event.seq], f"{event.key} is logged as {event.type}, but the study gives {type}"
        )
        return
    if orjson.dumps(found) == orjson.dumps(expected):
        return
    unequal = list(differences(found, expected))
    if not unequal and type == "model.requested":  # The order of a schema's fields steers the reply.
        yield Finding("mismatch", [event.seq], f"{type} {event.key} has its fields in another order")
    for difference in unequal:
        old, new = difference.sides()
        text = f"{type} {event.key} has {difference.key or 'data'} = {old}, but the study gives {new}"
        yield Finding("mismatch", [event.seq], text)
