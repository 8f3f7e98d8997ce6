"""Events as the rows of a list."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ...ledger.cli.describe import MISSHAPEN, stands_out, summary
from ...ledger.log.format import Event
from ...ledger.steps.history import family
from ..transcripts.index import Unit
from ..transcripts.reading import outcome_facts
from .follower import RunSnapshot


class StreamRow(NamedTuple):
    seq: int
    time: str
    type: str
    key: str
    """What the key adds to the unit's name."""
    unit: Unit | None
    summary: str
    trouble: bool


def rows(moment: RunSnapshot, seqs: Sequence[int]) -> list[StreamRow]:
    index = moment.contents.index
    return [_row(event, index.owners[event.seq - 1], moment.has_ended) for event in index.events(seqs)]


def _row(event: Event, unit: Unit | None, has_ended: bool) -> StreamRow:
    time, text = event.time[:19].replace("T", " "), _summary(event, unit, has_ended)
    key = event.key or ""
    if unit:
        key = "" if key in (unit.name, f"unit/{unit.name}") else key.removeprefix(f"{unit.name}/")
    return StreamRow(event.seq, time, event.type, key, unit, text, stands_out(event))


def _summary(event: Event, unit: Unit | None, has_ended: bool) -> str:
    """A unit's name can give away its condition, so no result stands beside it until the study has ended."""
    if has_ended or not unit or stands_out(event) or family(event.type) == "http.":
        return summary(event)
    with suppress(*MISSHAPEN):
        if event.type == "model.requested":
            return f"attempt {event.data['attempt']}"
        if event.type == "model.responded":
            return ", ".join(outcome_facts(event))
    return ""
