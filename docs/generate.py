"""Writes the reference pages from help texts, docstrings and SQL comments. `make docs` runs it.

Each page keeps its own introduction, and all that follows MARK is replaced.
"""

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import click
import duckdb

from studyledger.ledger.study.definition import built_in_names, find_study
from studyledger.replay.views import packaged_sql
from studyledger.schemas.catalog import EVENTS
from studyledger.schemas.experiment.plan import ExperimentPlan
from studyledger.schemas.plan import Plan

FOLDER = Path(__file__).with_name("reference")
MARK = "<!-- `make docs` writes the rest of this page from the code. -->\n"

Schema = dict[str, Any]

KINDS = {
    "string": "text",
    "integer": "integer",
    "number": "number",
    "boolean": "true or false",
    "object": "object",
    "array": "list",
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
LONGEST_DEFAULT = 50


def prose(text: str) -> str:
    """One line of Markdown, in which <name> and $name stay as they are."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    return "".join(part if part.startswith("`") else re.sub(r"[<$*]", r"\\\g<0>", part) for part in parts)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(header) + " |", "|---" * len(header) + "|", *body]) if body else ""


def title(study: str) -> str:
    return study.replace("-", " ").capitalize()


def all_commands() -> dict[str, click.Command]:
    commands = {point.name: point.load() for point in entry_points(group="studyledger.commands")}
    for name, group in list(commands.items()):
        commands |= {f"{name} {inner}": each for inner, each in getattr(group, "commands", {}).items()}
    return dict(sorted(commands.items()))


def commands() -> Iterator[str]:
    found = all_commands()
    links = {name: f"[`{name}`](#{name.replace(' ', '-')})" for name in found}
    yield table(
        ["Command", "What it does"],
        [[links[name], prose(command.get_short_help_str(200))] for name, command in found.items()],
    )
    for name, command in found.items():
        context = click.Context(command)
        text, _, example = inspect.cleandoc(command.help or "").replace("\b\n", "").partition("Example:\n")
        options = [p.get_help_record(context) for p in command.params if isinstance(p, click.Option)]
        yield f"## {name}"
        yield f"    studyledger {name} {' '.join(command.collect_usage_pieces(context))}"
        yield from map(prose, text.split("\n\n"))
        yield table(["Option", "Meaning"], [[f"`{each[0]}`", prose(each[1])] for each in options if each])
        yield f"```sh\n{textwrap.dedent(example).strip()}\n```"


def kind(schema: Schema, null: bool) -> str:
    """A JSON Schema's type in words. TOML has no null, so a plan's types leave it out."""
    if choices := schema.get("anyOf"):
        return ", or ".join(filter(None, (kind(choice, null) for choice in choices)))
    if values := schema.get("enum", [schema["const"]] if "const" in schema else []):
        return ", ".join(f"`{json.dumps(value)}`" for value in values)
    if schema.get("type") == "null":
        return "null" if null else ""
    if "$ref" in schema:
        return "object" if null else "table"
    if schema.get("type") == "object" and not null:
        return "table"
    limits = [
        f"{sign} {schema[name]:,}" for name, sign in BOUNDS.items() if abs(schema.get(name, 1e99)) < 1e18
    ]
    return f"{KINDS.get(schema.get('type', ''), 'any')} {' and '.join(limits)}".strip()


def inner(schema: Schema) -> tuple[str, str] | None:
    """The model that a field holds, and what stands between the field's name and that model's keys."""
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2], ""
    places = [(each, "") for each in schema.get("anyOf", [])]
    places += [(schema.get("items"), "[]"), (schema.get("additionalProperties"), ".NAME")]
    for place, step in places:
        if isinstance(place, dict) and (found := inner(place)):
            return found[0], step + found[1]
    return None


def fields(
    schema: Schema, models: Schema, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Schema]]:
    """Each field under its path, and after it those of any model that it holds."""
    for name, field in schema["properties"].items():
        held = inner(field)
        about = {"description": models[held[0]].get("description", "")} if held else {}
        yield (*path, name), {**about, **field, "required": name in schema.get("required", ())}
        if held:
            yield from fields(models[held[0]], models, (*path, name + held[1]))


def fields_of(model: Any) -> dict[tuple[str, ...], Schema]:
    schema = model.model_json_schema()
    return dict(fields(schema, schema.get("$defs", {})))


def default(field: Schema) -> str:
    if field["required"]:
        return "required"
    if field.get("default") in (None, []):
        return ""
    text = json.dumps(field["default"], ensure_ascii=False)
    return f"`{text}`" if len(text) <= LONGEST_DEFAULT else "as `init` writes it"


def plan_rows(plan: type[Plan]) -> dict[tuple[str, ...], list[str]]:
    return {
        path: [f"`{path[-1]}`", kind(field, null=False), default(field), prose(field.get("description", ""))]
        for path, field in fields_of(plan).items()
    }


def plan_tables(rows: dict[tuple[str, ...], list[str]]) -> Iterator[str]:
    for parent in dict.fromkeys(sorted((path[:-1] for path in rows), key=bool)):
        name = ".".join(parent)
        yield f"### `{name}`" if parent else ""
        yield table(
            ["Key", "Type", "Default", "Meaning"], [rows[path] for path in rows if path[:-1] == parent]
        )


def plans() -> Iterator[str]:
    shared = plan_rows(Plan)
    yield "## Every plan"
    yield from plan_tables(shared)
    of_a_model = [row for path, row in shared.items() if path[0] == "model" and path[1:]]
    for name in built_in_names():
        rows = plan_rows(find_study(name).plan)
        yield f"## {title(name)}"
        yield from plan_tables(
            {path: row for path, row in rows.items() if row != shared.get(path) and row not in of_a_model}
        )


def event_types(models: Iterable[Any]) -> Iterator[str]:
    for model in models:
        yield f"### `{model.type}`"
        yield prose(model.__doc__)
        yield table(
            ["Field", "Type", "Meaning"],
            [
                [f"`{'.'.join(path)}`", kind(field, null=True), prose(field.get("description", ""))]
                for path, field in fields_of(model).items()
            ],
        )


def events() -> Iterator[str]:
    yield "## Every ledger"
    yield from event_types(sorted(EVENTS.values(), key=lambda model: model.type.partition(".")[0]))
    for name in built_in_names():
        if own := find_study(name).events:
            yield f"## {title(name)}"
            yield from event_types(own)


def added_tables(db: duckdb.DuckDBPyConnection, sql: str) -> Iterator[str]:
    listed = """
        SELECT table_name, comment FROM duckdb_tables()
        UNION ALL FROM (SELECT view_name, comment FROM duckdb_views() WHERE NOT internal ORDER BY view_name)
    """
    columns = "SELECT column_name, data_type, comment FROM duckdb_columns() WHERE table_name = ?"
    before = db.execute(listed).fetchall()
    db.execute(sql)
    for name, comment in db.execute(listed).fetchall():
        if (name, comment) not in before:
            rows = db.execute(columns, [name]).fetchall()
            yield f"### `{name}`"
            yield prose(comment)
            yield table(["Column", "Type", "Meaning"], [[f"`{a}`", b, prose(c)] for a, b, c in rows])


def tables() -> Iterator[str]:
    # Only the experiment's columns depend on its plan.
    plan = ExperimentPlan.model_validate(
        {
            "prompt": "$FACTOR",
            "factors": {"FACTOR": {"a": "a", "b": "b"}},
            "outcomes": {"OUTCOME": {"kind": "length"}},
        }
    )
    with duckdb.connect() as db:
        yield "## Every ledger"
        yield from added_tables(db, packaged_sql("stored.sql") + packaged_sql("core.sql"))
        for name in built_in_names():
            yield f"## {title(name)}"
            yield from added_tables(db, find_study(name).sql(lambda: plan))


def pages() -> dict[Path, str]:
    """What each generated page should hold."""
    written = {}
    for blocks in (commands, plans, events, tables):
        path = FOLDER / f"{blocks.__name__}.md"
        introduction = path.read_text(encoding="utf-8").partition(MARK)[0]
        written[path] = introduction + "\n".join([MARK, *(f"{block}\n" for block in blocks() if block)])
    return written


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
