"""A ledger's registered plan, files and rows, written out as a folder that `run` takes again."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import orjson
import tomlkit

from ...schemas.errors import InputError
from ..log.reader import StrPath
from ..steps.history import read_history
from ..steps.state import BATTERY, State
from .files import StoredFiles, is_plain_path, write_files


def unpack(ledger: StrPath, folder: StrPath, *, as_registered: bool = False) -> list[str]:
    """Returns the paths written, from `folder`. A table of items comes out as JSON lines, which are exact."""
    target, files = Path(folder), registered_files(Path(ledger), as_registered=as_registered)
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target} is not empty. Name a new folder.")
    write_files(target, files)
    return list(files)


def registered_files(ledger: Path, *, as_registered: bool = False) -> dict[str, bytes]:
    state = read_history(ledger).state
    if state.registration is None:
        raise InputError(f"{ledger} has no registered plan, so there is nothing to unpack.")
    stored = StoredFiles(ledger)
    files = stored.read(stored.versions[0 if as_registered else -1]) if stored.versions else {}
    plan = {**(state.registration["plan"] if as_registered else state.plan)}
    for table, rows in _tables(state).items():
        if isinstance(section := state.plan.get(table), dict):
            name = _free(f"{table}.jsonl" if is_plain_path(table) else "items.jsonl", files)
            files[name] = b"".join(orjson.dumps(row) + b"\n" for row in rows)
            plan[table] = {**section, "file": name, "sheet": None}
    files[_free("plan.toml", files)] = tomlkit.dumps(_for_toml(plan)).encode()
    return files


def _tables(state: State) -> dict[str, Iterable[Mapping[str, Any]]]:
    tables: dict[str, Iterable[Mapping[str, Any]]] = {
        name: rows.values() for name, rows in state.items.items()
    }
    return tables | ({BATTERY: state.questions} if state.questions else {})


def _free(name: str, files: Mapping[str, bytes]) -> str:
    while name.casefold() in map(str.casefold, files):
        name = f"registered-{name}"
    return name


def _for_toml(value: Any) -> Any:
    """TOML has no null. A key is left out instead, and a model's unsent temperature is "default"."""
    if isinstance(value, list):
        return [_for_toml(item) for item in cast("list[Any]", value)]
    if not isinstance(value, dict):
        return value
    table = cast("dict[str, Any]", value)
    unsent = (
        {"temperature": "default"} if table.get("temperature", 0) is None and "max_tokens" in table else {}
    )
    return {name: _for_toml(inner) for name, inner in (table | unsent).items() if inner is not None}
