"""Plan files: commented TOML to write, and mistakes named by key when read."""

import textwrap
import tomllib
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, cast, get_args

import tomlkit
from pydantic import BaseModel, ValidationError

from ...schemas.errors import InputError
from ...schemas.plan import Plan
from ..log.disk import create
from ..log.values import write_exact
from .definition import Study, StudyFile, find_study

MAX_PLAN_BYTES = 1 << 20
MAX_CALLS = 100_000_000


def read_plan(path: Path, study_file: StudyFile | None = None) -> tuple[Study, Plan]:
    with open(path, "rb") as file:
        content = file.read(MAX_PLAN_BYTES + 1)
    if len(content) > MAX_PLAN_BYTES:
        raise InputError(f"{path} is larger than 1 MiB, the limit for a plan.")
    try:
        values = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    if study_file:
        values.setdefault("study", study_file.study.name)
    if "study" not in values:
        raise InputError(
            f'{path} lacks the key `study`, as in study = "contagion". `studyledger init` writes a plan.'
        )
    study = find_study(values["study"], study_file)
    return study, check_plan(study, values, str(path))


def check_plan(study: Study, values: Mapping[str, Any], source: str) -> Plan:
    """The study's plan with these values, or an error that lists every mistake."""
    try:
        # Through JSON, so that the run gets the very plan that the audit will read from the ledger.
        given = study.plan.model_validate(_over_defaults(study.plan.model_construct(), values))
        stored = write_exact(given.model_dump(mode="json"), depth=1, name="")
        plan = study.plan.model_validate_json(stored, strict=True)
        calls = plan.size().calls
    except ValidationError as error:
        mistakes = [f"\n  {_mistake(study.plan, found)}" for found in error.errors()]
        raise InputError(f"{source} is not a valid {study.name} plan:{''.join(mistakes)}") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except NotImplementedError:
        raise InputError(
            f"{study.plan.__name__} must define size(), which returns Size(units=…, calls=…)."
        ) from None
    if calls > MAX_CALLS:
        raise InputError(f"{source} asks for {calls:,} calls. The limit for a plan is {MAX_CALLS:,}.")
    return plan


def _over_defaults(default: BaseModel, values: Mapping[str, Any]) -> dict[str, Any]:
    """A table that gives some of its keys keeps the others of its field's default, not of its class's."""
    merged = dict(values)
    for name, section in default:
        if isinstance(section, BaseModel) and isinstance(table := values.get(name), dict):
            merged[name] = section.model_dump(exclude_unset=True) | _over_defaults(
                section, cast("Any", table)
            )
    return merged


def _mistake(plan: type[Plan], found: Mapping[str, Any]) -> str:
    key = ".".join(map(str, found["loc"]))
    if found["type"] in ("model_type", "dict_type"):
        return f"{key}: this is a table. Write its keys under [{key}]."
    if found["type"] != "extra_forbidden":
        return ": ".join(filter(None, (key, found["msg"].removeprefix("Value error, "))))

    def likeness(valid: str) -> tuple[float, float]:
        last = SequenceMatcher(None, valid.rpartition(".")[2], found["loc"][-1].lower()).ratio()
        return last, SequenceMatcher(None, valid, key).ratio()

    return f"{key}: unknown key. The nearest valid one is {max(_keys(plan), key=likeness)}."


def _keys(annotation: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield prefix + name
            yield from _keys(field.annotation, f"{prefix}{name}.")
    else:
        for argument in get_args(annotation):
            yield from _keys(argument, prefix)


def write_plan(path: Path, plan: Plan, heading: str) -> None:
    """Write every value under its description. An existing file is never overwritten."""
    text = "\n".join([*_comment(heading), *_table(plan, "")]) + "\n"
    create(path, [text.encode()])


def _table(section: BaseModel, prefix: str) -> list[str]:
    values, lines, tables = section.model_dump(mode="json", exclude_none=True), list[str](), list[str]()
    for name, field in type(section).model_fields.items():
        value, comment = getattr(section, name), _comment(field.description or "")
        if isinstance(value, BaseModel):
            tables += ["", "", *comment, f"[{prefix}{name}]", *_table(value, f"{prefix}{name}.")]
        elif value is not None:
            lines += ["", *comment, f"{name} = {_toml(values[name])}"]
        elif comment:
            lines += ["", *comment, f"# {name} ="]
    return lines + tables


def _toml(value: Any) -> str:
    if isinstance(value, str) and "\n" in value and "\r" not in value and not value.startswith("\n"):
        return tomlkit.string(value, multiline=True).as_string()
    inline = tomlkit.inline_table()
    inline["value"] = value
    return inline.as_string().removeprefix("{value = ").removesuffix("}")


def _comment(text: str) -> list[str]:
    return [f"# {line}" for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, 100)]
