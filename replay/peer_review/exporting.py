"""Exporting the submitted reviews of a ledger as an observation file."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson
from duckdb import CatalogException
from pydantic import ValidationError

from ...ledger.log.disk import create
from ...ledger.log.reader import StrPath
from ...ledger.studies.peer_review.observations import file_format, flatten
from ...schemas.catalog import without_labels
from ...schemas.errors import CheckFailed, InputError
from ...schemas.json_schemas import json_schemas
from ...schemas.peer_review.events import Observation
from ..engine import replay
from ..formats import as_csv

# Until a run has ended, its seed would give away the coins that are still to come.
_REVIEWS = """SELECT seq, data, (
    SELECT seed FROM registration WHERE EXISTS (FROM events WHERE type IN ('study.finished', 'study.stopped'))
)
FROM review_events() ORDER BY seq"""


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
    """The reviews that the tables count. If the ledger is simulated, every observation says so.

    An ended run's review gets the seed, from which its coin follows. An imported one keeps its own.
    """
    tables, observations = replay(ledger, rebuild=True), list[Observation]()
    rows: list[tuple[int, str, str | None]] = []
    with tables.db as db, suppress(CatalogException):  # The ledger of another study has no such macro.
        rows = db.execute(_REVIEWS).fetchall()
    for seq, data, seed in rows:
        try:
            observations.append(
                Observation.model_validate({"seed": seed} | without_labels(orjson.loads(data)))
            )
        except ValidationError:
            raise CheckFailed(
                f"{ledger}, line {seq}: not a valid review. `studyledger audit` says why."
            ) from None
    if not observations:
        raise InputError(f"{ledger} holds no submitted reviews. `studyledger sql` exports other tables.")
    return [each.model_copy(update={"simulated": tables.simulated}) for each in observations]
