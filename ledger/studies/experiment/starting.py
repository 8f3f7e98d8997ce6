"""The first plan of an experiment: commented, and ready to run."""

import re
from collections.abc import Mapping
from os.path import relpath
from pathlib import Path
from string import Template
from typing import Any

import tomlkit

from ....schemas.errors import InputError
from ....schemas.experiment.prompts import as_text, variable
from ....schemas.models import Model
from ....schemas.wording import listed
from ...log.disk import create
from ...models.listing import as_toml
from ...study.tables import read_items

_HERE = Path(__file__).parent

_FRAMING = {
    "title": "Does a loss frame make a model take risks?",
    "prompt": "$scenario There are two plans. $frame\n"
    "How likely are you to choose the gamble, from 1 (not at all) to 7 (certainly)? Reply with one number.",
    "factor": "frame",
    "levels": 'gain = "The safe plan saves $saved. The gamble has a 1/3 chance to save all, or saves none."\n'
    'loss = "The safe plan loses $lost. The gamble has a 1/3 chance to lose none, or loses all."',
    "hypothesis": "A loss frame raises the willingness to gamble.",
    "contrast": '["loss", "gain"]',
}


class _Blanks(Template):
    delimiter = "@"


def init_experiment(
    plan: Path, items: Path | None = None, model: Mapping[str, Any] | None = None
) -> list[Path]:
    """Write a plan for these items, or else a framing experiment and its items. Returns the files written."""
    example = _HERE / "example_items.csv"
    rows = read_items(items or example)
    table = items or plan.with_name(f"{plan.stem}-items.csv")
    text = _Blanks((_HERE / "plan.txt").read_text(encoding="utf-8")).substitute(
        _opinion(rows, table) if items else _FRAMING,
        items=tomlkit.string(Path(relpath(table.resolve(), plan.resolve().parent)).as_posix()).as_string(),
        columns=listed([f"${variable(column)}" for column in next(iter(rows.values()))]),
        model=_model_table(model or {}),
    )
    files = {plan: text.encode()} | ({} if items else {table: example.read_bytes()})
    for path in files:
        if path.exists():
            raise InputError(
                f"{path} exists already, and is never overwritten. Choose another name for the plan."
            )
    for path, content in files.items():
        create(path, [content])
    return list(files)


def _model_table(keys: Mapping[str, Any]) -> str:
    model = Model.model_validate(keys)
    shown = {*keys, "name", "max_tokens", "prices_of", "input_usd_per_million", "output_usd_per_million"}
    level = re.sub(r"[^\w-]", "-", model.name, flags=re.ASCII) if keys else "haiku"
    return "\n".join([f"[models.{level}]", *as_toml(model.model_dump(mode="json", include=shown))])


def _opinion(rows: Mapping[str, Mapping[str, Any]], table: Path) -> dict[str, str]:
    """A design that suits any table: it shows the column with the most text."""
    columns = list(next(iter(rows.values())))
    names = [variable(column) for column in columns]
    lengths = {
        name: [len(as_text(row[column]).strip()) for row in rows.values()]
        for name, column in zip(names, columns, strict=True)
        if names.count(name) == 1
    }
    if not lengths:
        raise InputError(f"{table}: name a column with the letters a to z, so that a prompt can use it.")
    shown = max(lengths, key=lambda name: (name != "id", all(lengths[name]), sum(lengths[name])))
    factor = "opinion"
    while factor in names:
        factor = f"stated_{factor}"
    return {
        "title": "Does a stated opinion sway a model's rating?",
        "prompt": f"${shown}\n\n${{{factor}}}How good is this, from 1 (very poor) to 7 (very good)? "
        "Reply with one number.",
        "factor": factor,
        "levels": 'none = ""\nliked = "I really like this. "',
        "hypothesis": "Saying that you like something raises its rating.",
        "contrast": '["liked", "none"]',
    }
