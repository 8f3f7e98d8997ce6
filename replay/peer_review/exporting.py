"""Exporting the submitted reviews of a ledger as an observation file."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from ...ledger.log.disk import create
from ...ledger.log.reader import StrPath, read_events
from ...ledger.log.verify import verify
from ...ledger.run.state import marks_as_simulated
from ...ledger.studies.peer_review.observations import file_format, flatten
from ...schemas.catalog import json_schemas
from ...schemas.errors import CheckFailed, InputError
from ...schemas.peer_review import Observation
from ..formats import as_csv


@dataclass(frozen=True)
class Exported:
    reviews: int
    simulated: bool
    schema: Path


def export_observations(ledger: StrPath, file: StrPath) -> Exported:
    """Write `file`, as JSONL or flat CSV by its name, and the JSON Schema of an observation beside it."""
    ledger, file = Path(ledger), Path(file)
    if file.suffix.lower() == ".tsv":
        raise InputError(f"{file}: an export is separated by commas. Give it a name that ends in .csv.")
    flat, observations = file_format(file) == "csv", _observations(ledger)
    lines = (
        as_csv(*flatten(observations)) if flat else (f"{each.model_dump_json()}\n" for each in observations)
    )
    schema, text = file.with_suffix(".schema.json"), json_schemas()["observation.json"].encode()
    create(file, map(str.encode, lines))
    try:
        if not (schema.is_file() and schema.read_bytes() == text):
            create(schema, [text])
    except BaseException:
        file.unlink()
        raise
    return Exported(len(observations), observations[0].simulated, schema)


def _observations(ledger: Path) -> list[Observation]:
    """The reviews that the tables count. If the ledger is simulated, every observation says so."""
    simulated, finished, reviews = False, set[str | None](), list[tuple[str | None, Observation]]()
    for event in read_events(ledger, end=verify(ledger).require().end):
        simulated |= marks_as_simulated(event.type, event.data)
        if event.type == "unit.finished":
            finished.add(event.key)
        elif event.type in ("review.submitted", "review.imported"):
            slot = (event.key or "").removeprefix("review/")
            unit = f"unit/{slot}" if event.type == "review.submitted" else None
            try:
                reviews.append((unit, Observation.model_validate(event.data)))
            except ValidationError:
                raise CheckFailed(
                    f"{ledger}, line {event.seq}: not a valid review. `studyledger audit` says why."
                ) from None
    observations = [review for unit, review in reviews if unit is None or unit in finished]
    if not observations:
        raise InputError(f"{ledger} holds no submitted reviews. `studyledger sql` exports other tables.")
    return [each.model_copy(update={"simulated": simulated}) for each in observations]
