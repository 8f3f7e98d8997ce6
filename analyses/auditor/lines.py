"""Each line must have one reading, and fit the schema of its type."""

from collections.abc import Callable, Iterator
from pathlib import Path

from ...ledger.log.format import Event, Position, as_event
from ...ledger.log.reader import read_lines
from ...ledger.log.stubs import MARK, is_stub
from ...ledger.log.values import read_exact
from ...schemas.catalog import EVENTS, misfit
from ...schemas.events import EventData
from .findings import Deviation, violation


def valid_events(
    path: Path,
    end: Position,
    found: list[Deviation],
    schema_of: Callable[[str], type[EventData] | None],
    stubs: set[int],
) -> Iterator[tuple[int, Event]]:
    """The offset and event of each valid line. The others go to `found`, and play no further part.

    The seq of a stub goes to `stubs`. Its placeholders need not fit the schema of a study's own type.
    """
    for seq, (offset, line) in enumerate(read_lines(path, end=end), 1):
        try:
            event = as_event(read_exact(line))
        except ValueError as error:
            found.append(violation("ambiguous_json", [seq], f"Line {seq} has no single reading: {error}."))
            continue
        schema = schema_of(event.type)
        if MARK in event.data and is_stub(line):
            stubs.add(seq)
            del event.data[MARK]
            schema = schema if event.type in EVENTS else None
        if schema and (problem := misfit(schema, event.data)):
            found.append(violation("schema", [seq], f"Event {seq} does not fit its schema: {problem}."))
        else:
            yield offset, event
