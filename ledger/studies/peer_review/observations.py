"""Observation files: one review a line, as JSON or as a flat CSV."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import BaseModel, ValidationError

from ....schemas.errors import InputError
from ....schemas.peer_review.events import DIMENSIONS, ContextReview, Observation
from ... import Row, read_json_lines, read_rows, unguard

_REQUIRED = {"reviewer": (), "paper": (), "dose": ()} | {name: (f"scores.{name}",) for name in DIMENSIONS}
_OPTIONAL = ("session", "position", "coin", "seed", "simulated", "platform_id", "text")
_OF_CONTEXT = (*DIMENSIONS, "id", "rank", "correctness", "thoroughness")
_CONTEXT_COLUMN = re.compile(
    rf"context[\s._-]*(\d{{1,6}})[\s._-]*(?:scores[\s._-]*)?({'|'.join(_OF_CONTEXT)})"
)
_TEXTS = ("reviewer", "paper", "platform_id", "text", "id", "seed")
_NUMBER = re.compile(r"[0-9]{1,10}(?:[.,]0{1,2}|(?:[.,][0-9]+)?[eE]\+?[0-9]{1,2})?")
"""As spreadsheets write a whole number. 1.000 is not among them, since it may be a thousand."""
_NO_VALUE = ("", "na", "n/a", "nan", "null", "none")
_MISTAKES_SHOWN = 10


@dataclass(frozen=True)
class ObservationFile:
    observations: dict[int, Observation]
    """By line."""
    unused: list[str]
    """The file's fields or columns that are no part of an observation."""


def file_format(path: Path) -> Literal["jsonl", "csv"]:
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return "jsonl"
    if path.suffix.lower() in (".csv", ".tsv"):
        return "csv"
    raise InputError(
        f"{path}: the name of an observation file ends in .jsonl or .csv, which gives its format."
    )


def read_observations(path: Path) -> ObservationFile:
    """Every review of a file, or an error that names the bad rows by line and field."""
    flat, unused = file_format(path) == "csv", set[str]()
    rows = _from_csv(path, unused) if flat else _from_json_lines(path, unused)
    observations, mistakes = dict[int, Observation](), list[str]()
    for line, values, slots in rows:
        try:
            observations[line] = Observation.model_validate(values)
        except ValidationError as error:
            mistakes += [f"{path}, line {line}: {_mistake(found, slots)}" for found in error.errors()]
        if len(mistakes) > _MISTAKES_SHOWN:
            mistakes[_MISTAKES_SHOWN:] = ["There are more."]
            break
    if mistakes:
        raise InputError(
            "\n".join([*mistakes, "Nothing was imported. Correct the file and import it again."])
        )
    if not observations:
        raise InputError(f"{path} holds no reviews. Nothing was imported.")
    return ObservationFile(observations, sorted(unused))


def flatten(observations: list[Observation]) -> tuple[list[str], Iterator[list[Any]]]:
    """The columns and rows of the flat layout."""
    own, slots = [*_REQUIRED, *_OPTIONAL], range(max([1, *(len(each.context) for each in observations)]))
    columns = own + [f"context_{slot + 1}_{name}" for slot in slots for name in _OF_CONTEXT]

    def row(observation: Observation) -> list[Any]:
        parts = [(observation, own), *((shown, _OF_CONTEXT) for shown in observation.context)]
        cells = [
            getattr(part.scores if name in DIMENSIONS else part, name)
            for part, names in parts
            for name in names
        ]
        return cells + [None] * (len(columns) - len(cells))

    return columns, map(row, observations)


_Rows = Iterator[tuple[int, Any, list[int] | None]]
"""Each row's line, its values in the JSON layout and, in a CSV, the numbers of its context's columns."""


def _from_json_lines(path: Path, unused: set[str]) -> _Rows:
    def known(value: Any, model: type[BaseModel], prefix: str = "") -> Any:
        if not isinstance(value, dict):
            return value
        fields, kept = model.model_fields, dict[str, Any]()
        for name, item in cast(dict[str, Any], value).items():
            if name not in fields:
                unused.add(prefix + name)
            elif name == "context" and isinstance(item, list):
                kept[name] = [known(shown, ContextReview, "context.") for shown in cast(list[Any], item)]
            else:
                kept[name] = str(item) if name in _TEXTS and type(item) is int else item
        return kept

    return ((line, known(value, Observation), None) for line, value in read_json_lines(path))


def _from_csv(path: Path, unused: set[str]) -> _Rows:
    rows = read_rows(path, _REQUIRED, dict.fromkeys(_OPTIONAL, ()))
    if not rows:
        return
    context = _context_columns(path, rows[0])
    own = {name: name for name in (*_REQUIRED, *_OPTIONAL) if name in rows[0].cells}
    unused.update(rows[0].cells.keys() - own.keys() - {c for slot in context.values() for c in slot.values()})
    for line, cells in rows:
        filled = {
            slot: columns
            for slot, columns in context.items()
            if any(cells[column].lower() not in _NO_VALUE for column in columns.values())
        }
        shown = [_review(cells, columns) for columns in filled.values()]
        yield line, _review(cells, own) | {"context": shown}, list(filled)


def _context_columns(path: Path, row: Row) -> dict[int, dict[str, str]]:
    """For each shown review, in order, the column of each of its fields."""
    slots: dict[int, dict[str, str]] = {}
    for column in row.cells:
        found = _CONTEXT_COLUMN.fullmatch(column)
        if found and slots.setdefault(int(found[1]), {}).setdefault(found[2], column) != column:
            raise InputError(f"{path}: two columns hold context_{found[1]}_{found[2]}. Remove one.")
    for slot in slots or [1]:
        if missing := [name for name in DIMENSIONS if name not in slots.get(slot, ())]:
            raise InputError(
                f"{path}: the header has no column context_{slot}_{missing[0]}. Each shown review takes "
                "four columns, such as context_1_novelty, context_1_rigour, context_1_clarity and "
                "context_1_significance. Leave them empty in a row that was shown fewer reviews."
            )
    return dict(sorted(slots.items()))


def _review(cells: dict[str, str], columns: dict[str, str]) -> dict[str, Any]:
    values = {name: _value(name, cells[column]) for name, column in columns.items()}
    given = {name: value for name, value in values.items() if value is not None}
    scores = {name: given.pop(name) for name in DIMENSIONS if name in given}
    return given | {"scores": scores}


def _value(name: str, cell: str) -> str | int | None:
    """A cell that is not what its column takes stays text, for the model to refuse."""
    if name in _TEXTS:
        return unguard(cell) or None
    if _NUMBER.fullmatch(cell) and (number := float(cell.replace(",", "."))).is_integer():
        return int(number)
    return None if cell.lower() in _NO_VALUE else cell


def _mistake(found: Any, slots: list[int] | None) -> str:
    place: list[Any] = list(found["loc"])
    if slots is None:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    else:
        field = "_".join(
            str(slots[part]) if isinstance(part, int) else part for part in place if part != "scores"
        )
    match found["type"]:
        case "missing":
            return f"{field} is missing."
        case "extra_forbidden":
            return f"{field[:100]} is not one of {', '.join(DIMENSIONS)}."
        case "model_type":
            return f"{field or 'the line'} must be a JSON object."
        case "value_error":
            return f"{field or 'coin'}: {found['ctx']['error']}."
        case _:
            return f"{field} is {found['input']!r:.60}. {found['msg']}."
