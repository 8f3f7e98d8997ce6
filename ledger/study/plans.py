"""Plan files: commented TOML to write, and mistakes named by key when read."""

import textwrap
import tomllib
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

import orjson
import tomlkit
from pydantic import BaseModel, ValidationError

from ...schemas.errors import InputError
from ...schemas.plan import Items, Plan
from ..log.disk import create
from ..log.values import write_exact
from .definition import Study, find_study

if TYPE_CHECKING:
    from .code import StudyCode

MAX_PLAN_BYTES = 1 << 20
MAX_CALLS = 100_000_000


def read_plan(path: Path, code: "StudyCode | None" = None) -> tuple[Study, Plan]:
    """A plan file for a new ledger, and its study."""
    values = read_values(path, code)
    study = find_study(values["study"], code.study if code else None)
    return study, check_plan(study, values, str(path), folder=path.parent)


def read_values(path: Path, code: "StudyCode | None") -> dict[str, Any]:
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
    if code:
        values.setdefault("study", code.study.name)
    if "study" not in values:
        raise InputError(
            f'{path} lacks the key `study`, as in study = "contagion". `studyledger init` writes a plan.'
        )
    return values


def stored_plan(model: type[Plan], values: Mapping[str, Any], *, partly: bool = False) -> Plan:
    """A plan as a ledger holds it. With `partly`, keys that the model lacks are passed over."""
    encoded = orjson.dumps(_upgraded(model, values))
    return model.model_validate_json(encoded, strict=True, extra="ignore" if partly else None)


def plan_values(plan: Plan) -> dict[str, Any]:
    """With the fields of subclasses, so that a setting is either registered or refused."""
    return plan.model_dump(mode="json", serialize_as_any=True)


def check_plan(
    study: Study,
    values: Mapping[str, Any],
    source: str,
    *,
    folder: Path | None = None,
    registered: Plan | None = None,
) -> Plan:
    """The study's plan with these values, or an error that lists every mistake.

    A key that is left out takes its `registered` value, or else its default. Files are found from `folder`.
    """
    try:
        merged = _over(
            registered or study.plan.model_construct(), _upgraded(study.plan, values), bool(registered)
        )
        given = study.plan.model_validate(merged, context={"folder": folder or Path()})
        # Through JSON, so that the run gets the very plan that the audit will read from the ledger.
        plan = stored_plan(study.plan, orjson.loads(write_exact(plan_values(given), depth=1, name="")))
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


def _upgraded(model: type[Plan], values: Mapping[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 wrote two settings of one study's sandbox into the plan of every study."""
    known: Any = getattr(model.model_fields["sandbox"].annotation, "model_fields", {})
    sandbox: Any = values.get("sandbox")
    if not isinstance(sandbox, dict):
        return dict(values)
    unused = {"accuracy", "conformity"} - set(known)
    return {
        **values,
        "sandbox": {k: v for k, v in cast("dict[str, Any]", sandbox).items() if k not in unused},
    }


def _over(base: Any, given: Any, entries_too: bool) -> Any:
    """`given`, with what each of its tables leaves out taken from `base`, and not from the table's class."""
    if isinstance(base, Items) and isinstance(given, str):
        given = {"file": given}
    if isinstance(given, dict) and (isinstance(base, BaseModel) or (entries_too and isinstance(base, dict))):
        is_table, inner = isinstance(base, BaseModel), dict(cast("Any", base))
        kept: dict[str, Any] = (
            cast("Any", base).model_dump(mode="json", exclude_unset=True, serialize_as_any=True)
            if is_table
            else {}
        )
        return kept | {
            k: _over(inner.get(k), v, entries_too) for k, v in cast("dict[str, Any]", given).items()
        }
    if entries_too and isinstance(given, list) and isinstance(base, list | tuple):
        pairs = zip(chain(cast("Any", base), repeat(None)), cast("list[Any]", given), strict=False)
        return [_over(old, new, entries_too) for old, new in pairs]
    return cast("Any", given)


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
