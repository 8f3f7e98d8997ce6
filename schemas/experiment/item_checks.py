"""An experiment's plan against its items, before registration."""

import json
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from ..errors import InputError
from ..models import Model
from .checks import require
from .declaration import Declaration
from .prompts import as_text, fill, names_in, variable, variables

Rows = Mapping[str, Mapping[str, Any]]


def check_items(plan: Declaration, rows: Rows) -> None:
    try:
        _check_cells(plan, rows, _used_columns(plan, rows))
        _check_levels_differ(plan, rows)
        _check_no_blank_turn(plan, rows)
        _check_enough(plan, len(rows))
        if plan.models and plan.model != Model():
            raise ValueError("Give either [model] or tables [models.NAME], and not both.")
    except ValueError as mistake:
        raise InputError(f"The plan cannot be registered. {mistake}") from None


def _templates(plan: Declaration) -> Iterator[tuple[str, str, list[str]]]:
    """Each template with its key, and the names besides the item's columns that it may use."""
    everything = [*plan.factors, *["options"] * bool(plan.options)]
    yield "system", plan.system or "", everything
    for name, turns in plan.prompts.items():
        yield from ((name, turn.content, everything) for turn in turns)
    for name, text in plan.options.items():
        yield f"options.{name}", text, list(plan.factors)
    for factor, levels in plan.factors.items():
        yield from ((f"factors.{factor}.{level}", text, []) for level, text in levels.items())
    for name, outcome in plan.outcomes.items():
        yield f"outcomes.{name}.rubric", outcome.rubric or "", ["reply"]


def _used_columns(plan: Declaration, rows: Rows) -> set[str]:
    hidden = plan.items.hidden if plan.items else ()
    columns = [*next(iter(rows.values())), *hidden]
    named = [("strata", column) for column in plan.strata]
    named += [(f"outcomes.{name}.column", o.column) for name, o in plan.outcomes.items() if o.column]
    for key, column in [*named, *(("may_be_empty", column) for column in plan.may_be_empty)]:
        require(column, columns, key, "column")
    for key, template, others in _templates(plan):
        for name in sorted(names_in(template)):
            meant = [column for column in dict.fromkeys(columns) if variable(column) == name]
            if len(meant) + (name in others) > 1:
                raise ValueError(f"{key}: ${name} has two meanings. Rename the column {meant[-1]}.")
            try:
                require(f"${name}", [f"${variable(each)}" for each in (*others, *columns)], key, "name")
            except ValueError as mistake:
                raise ValueError(f"{mistake} For a dollar sign, write $$.") from None
            named += [(key, column) for column in meant]
    for key, column in named:
        if column in hidden:
            raise ValueError(
                f"{key} needs the column {column}, so it cannot be hidden. "
                "A model sees a column only where a template names it."
            )
    return {column for _, column in named}


def _check_cells(plan: Declaration, rows: Rows, used: set[str]) -> None:
    needed = sorted(used - set(plan.may_be_empty))
    keys = [outcome.column for outcome in plan.outcomes.values() if outcome.column and plan.options]
    for item, row in rows.items():
        for column in needed:
            if not as_text(row[column]).strip():
                raise ValueError(
                    f"The item {item} has nothing in the column {column}. "
                    f'If that is meant, add may_be_empty = ["{column}"] to the plan.'
                )
        for column in keys:
            require(as_text(row[column]).strip(), plan.options, f"The {column} of the item {item}", "option")


def _check_levels_differ(plan: Declaration, rows: Rows) -> None:
    def differ(first: str, second: str, row: Mapping[str, Any]) -> bool:
        columns = variables(row)
        return fill(first, columns) != fill(second, columns)

    for factor, levels in plan.factors.items():
        for a, b in combinations(levels, 2):
            if levels[a] == levels[b] or not any(differ(levels[a], levels[b], row) for row in rows.values()):
                raise ValueError(
                    f"The factor {factor} changes nothing between {a} and {b}: they give every item the "
                    f"same text."
                )


def _check_no_blank_turn(plan: Declaration, rows: Rows) -> None:
    """Only a turn with no words of its own can come out blank."""
    for name, turns in plan.prompts.items():
        for turn in turns:
            names = names_in(turn.content)
            if fill(turn.content, dict.fromkeys(names, "")).strip() or (plan.options and "options" in names):
                continue
            factors = [plan.factors[factor].values() for factor in names & plan.factors.keys()]
            for item, row in rows.items():
                columns = variables(row)
                if not any(columns.get(column, "").strip() for column in names) and all(
                    any(not fill(text, columns).strip() for text in levels) for levels in factors
                ):
                    raise ValueError(f"A turn of {name} comes out blank for the item {item}.")


def _check_enough(plan: Declaration, items: int) -> None:
    arms = len(plan.conditions(plan.between))
    if plan.between and items < 2 * arms:
        raise ValueError(f"`between` makes {arms} groups of items, which needs {2 * arms} items or more.")
    if plan.hypotheses and items == 1 and plan.repeats < 2:
        raise ValueError("With one item, a test needs `repeats` of 2 or more.")


def longest_prompt(plan: Declaration, rows: Rows) -> int:
    """A bound on the bytes of any call's templates, once they are filled in."""

    def longest(texts: Any) -> str:
        return max(texts, key=lambda text: len(text.encode()), default="")

    row = variables(
        {c: longest(as_text(each[c]) for each in rows.values()) for c in next(iter(rows.values()))}
    )
    texts = row | {name: longest(fill(t, row) for t in each.values()) for name, each in plan.factors.items()}
    if plan.options:
        texts["options"] = "".join(f"A. {fill(text, texts)}\n" for text in plan.options.values())
    calls = [(plan.system or "") + "".join(turn.content for turn in turns) for turns in plan.prompts.values()]
    calls += [outcome.rubric or "" for outcome in plan.outcomes.values()]
    return len((longest(fill(call, texts) for call in calls) + json.dumps(plan.reply_schema)).encode())
