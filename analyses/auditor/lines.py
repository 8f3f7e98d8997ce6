"""Each line must have one reading, and fit the schema of its type."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from mmap import mmap
from pathlib import Path

import orjson

from ...ledger.log.format import Event, Position, as_event
from ...ledger.log.reader import read_lines
from ...ledger.log.stubs import MARK, is_stub
from ...ledger.log.values import read_exact
from ...schemas.catalog import EVENTS, misfit
from ...schemas.events import EventData
from .findings import Deviation, violation
from .forks import cores_for, forked

Schemas = Mapping[str, type[EventData]]


def valid_events(
    path: Path, end: Position, found: list[Deviation], schemas: Callable[[], Schemas], stubs: set[int]
) -> Iterator[tuple[int, Event]]:
    """The offset and event of each valid line. The others go to `found`, and play no further part.

    `schemas` gives another mapping whenever an event has changed them. The seq of a stub goes to `stubs`.

    If there is a second core, it checks ahead and marks the lines that are valid. A line without a mark,
    for whatever reason, is checked here.
    """
    in_force: Schemas = {}
    marks, checks_ahead = bytes(end.seq + 1), cores_for(end.seq) > 1
    with ExitStack() as ahead:
        for seq, (offset, line) in enumerate(read_lines(path, end=end), 1):
            if schemas() is not in_force:
                in_force = schemas()
                if checks_ahead:
                    ahead.close()
                    marks = ahead.enter_context(mmap(-1, end.seq + 1))
                    here = Position(offset, seq - 1, "")
                    ahead.enter_context(forked(partial(_mark_valid, path, here, end, in_force, marks)))
            if marks[seq]:
                yield offset, Event._make(orjson.loads(line).values())
            elif event := _checked(seq, line, in_force, found, stubs):
                yield offset, event


def _mark_valid(path: Path, start: Position, end: Position, schemas: Schemas, marks: mmap) -> None:
    stubs = set[int]()
    for seq, (_, line) in enumerate(read_lines(path, start=start, end=end), start.seq + 1):
        marks[seq] = _checked(seq, line, schemas, [], stubs) is not None and seq not in stubs


def _checked(
    seq: int, line: bytes, schemas: Schemas, found: list[Deviation], stubs: set[int]
) -> Event | None:
    """The placeholders of a stub need not fit the schema of a study's own type."""
    try:
        event = as_event(read_exact(line))
    except ValueError as error:
        found.append(violation("ambiguous_json", [seq], f"Line {seq} has no single reading: {error}."))
        return None
    schema = schemas.get(event.type)
    if MARK in event.data and is_stub(line):
        stubs.add(seq)
        del event.data[MARK]
        schema = schema if event.type in EVENTS else None
    if schema and (problem := misfit(schema, event.data)):
        found.append(violation("schema", [seq], f"Event {seq} does not fit its schema: {problem}."))
        return None
    return event
