"""Adding data that were gathered elsewhere to a ledger: all of them or none, and each row once."""

from collections.abc import Mapping
from pathlib import Path

from ...schemas.errors import InputError
from ...schemas.events import EventData
from ..log.format import Event, encode
from ..log.reader import StrPath, read_events
from ..log.verify import verify
from ..log.writer import Ledger
from ..steps.labels import labelled
from ..steps.state import IMPORTED
from ..study.plans import read_plan
from .lock import sole_runner
from .registration import register_import


def import_events(ledger: StrPath, plan: StrPath, rows: Mapping[str, EventData]) -> list[Event]:
    """Add each row whose key the ledger lacks, and return the rows that it held before.

    A row is an event of an installed study, whose type ends in `.imported`. A new ledger registers `plan`.
    A row whose field `simulated` is true makes the ledger simulated, and is never mixed with a real one.
    """
    path, (study, _) = Path(ledger), read_plan(Path(plan))
    encoded: dict[str, bytes] = {}
    for key, row in rows.items():
        if type(row) not in study.events or not row.type.endswith(IMPORTED):
            raise InputError(f"{plan} is a plan of the study {study.name}, which does not import {row.type}.")
        try:
            encoded[key] = encode(row.type, labelled(row.model_dump(mode="json")), key)
        except InputError as error:
            raise InputError(f"The row {key}: {error}. Nothing was imported.") from None
    marks = {getattr(row, "simulated", False) is True for row in rows.values()}
    with Ledger(path) as writer, sole_runner(path):
        register_import(writer, Path(plan))
        held = [event for event in read_events(path, end=verify(path).end) if event.type.endswith(IMPORTED)]
        if len(marks | {event.data.get("simulated") is True for event in held}) > 1:
            raise InputError(f"{path} would mix simulated and real data. Import into a new ledger.")
        known = {event.key for event in held}
        if new := [body for key, body in encoded.items() if key not in known]:
            writer.append_encoded(new)
    return held
