"""Exporting the submitted reviews of a ledger as an observation file."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from ...ledger.log.disk import publish
from ...ledger.log.reader import read_events
from ...ledger.log.verify import verify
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


def export_observations(ledger: str | PathLike[str], file: str | PathLike[str]) -> Exported:
    """Write `file`, as JSONL or flat CSV by its name, and the JSON Schema of an observation beside it."""
    ledger, file = Path(ledger), Path(file)
    flat, observations = file_format(file) == "csv", _observations(ledger)
    lines = (
        as_csv(*flatten(observations)) if flat else (f"{each.model_dump_json()}\n" for each in observations)
    )
    schema, text = file.with_suffix(".schema.json"), json_schemas()["observation.json"].encode()
    if not (schema.is_file() and schema.read_bytes() == text):
        _create(schema, [text])
    _create(file, map(str.encode, lines))
    return Exported(len(observations), observations[0].simulated, schema)


def _observations(ledger: Path) -> list[Observation]:
    """If anything in the ledger is simulated, every observation says so."""
    verification, simulated, observations = verify(ledger), False, list[Observation]()
    verification.require()
    for event in read_events(ledger, end=verification.end):
        simulated |= event.data.get("simulated") is True
        if event.type in ("review.submitted", "review.imported"):
            try:
                observations.append(Observation.model_validate(event.data))
            except ValidationError:
                raise CheckFailed(
                    f"{ledger}, line {event.seq}: not a valid review. `studyledger audit` says why."
                ) from None
    if not observations:
        raise InputError(f"{ledger} holds no submitted reviews. `studyledger sql` exports other tables.")
    return [each.model_copy(update={"simulated": simulated}) for each in observations]


def _create(path: Path, chunks: Iterable[bytes]) -> None:
    try:
        publish(path, chunks)
    except FileExistsError:
        raise InputError(f"{path} exists already. Choose another name, or remove it.") from None
