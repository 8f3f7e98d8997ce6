"""Each line must have one reading, and fit the schema of its type."""

from collections.abc import Iterator
from pathlib import Path

import orjson
from pydantic import ValidationError

from ...ledger.log.format import Event, read_exact
from ...ledger.log.reader import Position, read_lines
from ...schemas.catalog import EVENTS
from .findings import Deviation, violation


def valid_events(path: Path, end: Position, found: list[Deviation]) -> Iterator[tuple[int, Event]]:
    """The offset and event of each valid line. The others go to `found`, and play no further part."""
    for seq, (offset, line) in enumerate(read_lines(path, end=end), 1):
        try:
            fields = read_exact(line)
            if tuple(fields) != Event._fields or not isinstance(fields["data"], dict):
                raise ValueError("its fields are not those of the format")
            event = Event(**fields)
            if model := EVENTS.get(event.type):
                model.model_validate_json(orjson.dumps(event.data), strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, ("data", *first["loc"])))
            found.append(
                violation("schema", [seq], f"Event {seq} does not fit its schema: {field}: {first['msg']}.")
            )
        except ValueError as error:
            found.append(violation("ambiguous_json", [seq], f"Line {seq} has no single reading: {error}."))
        else:
            yield offset, event
