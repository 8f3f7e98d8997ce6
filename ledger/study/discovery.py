"""Which files and packages a study turned out to need, once it has been executed in its own folder."""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import glob
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path

from ...schemas.errors import InputError
from ...schemas.plan import Plan
from ...schemas.wording import listed
from ..steps.texts import strings_in
from .code import StudyCode
from .files import Files, collect
from .watch import Watch, installed_folders

_DATA_FILE = re.compile(
    r"(?i)\.(?:[ct]sv|(?:nd)?jsonl?|parquet|arrow|feather|xlsx?|(?:duck)?db|sqlite3?|h5|png|jpe?g)$"
)


def files_of(
    draft: StudyCode, plan: Plan, known: Iterable[str], keys: Iterable[str]
) -> tuple[Files, dict[str, str]]:
    """The files to register, and why others that it read are left out. `known` were registered before."""
    assert draft.watch is not None
    folder, declared = draft.watch.source, set[str]()
    names = [*draft.imported, *draft.watch.read, *_sql_file(draft), *known]
    names = [name for name in names if (folder / name).is_file()]
    for pattern in draft.study.files:
        if os.path.isabs(pattern) or ".." in Path(pattern).parts:
            raise InputError(f"The study declares {pattern}, which is outside its folder. Move it there.")
        found = [
            path for match in folder.glob(pattern) for path in (match, *match.rglob("*")) if path.is_file()
        ]
        if not found:
            raise InputError(f"The study declares the files {pattern!r}, and {folder} holds none.")
        declared.update(path.relative_to(folder).as_posix() for path in found)
    _refuse_partial_listings(draft.watch, set(names) | {draft.main}, declared)
    files, left_out = collect(folder, [draft.main, *sorted({*names, *declared} - {draft.main})], keys)
    if draft.main in left_out:
        raise InputError(
            f"{draft.path} cannot be registered, because {left_out[draft.main]}. A key belongs in the "
            "environment."
        )
    _refuse_absolute_paths(files, draft, plan)
    return files, left_out


def _sql_file(draft: StudyCode) -> list[str]:
    """The engine opens this one for the study, so the watch passes over it."""
    if not isinstance(tables := draft.study.tables, Path) or draft.folder is None:
        return []
    path = draft.folder / tables
    return [path.relative_to(draft.folder).as_posix()] if path.is_relative_to(draft.folder) else []


def _refuse_partial_listings(watch: Watch, read: set[str], declared: set[str]) -> None:
    """In the private folder, a listing would silently lack the files that the rehearsal did not read."""
    for pattern in sorted(watch.listed):
        found = {Path(name).as_posix() for name in glob(pattern, root_dir=watch.source, recursive=True)}
        unread = [name for name in sorted(found - read) if (watch.source / name).is_file()]
        if unread and not found & declared:
            raise InputError(
                f"The study lists {pattern}, and the rehearsal did not read {listed(unread)}. It will see "
                f'only its registered files, so declare those that it needs: Study(…, files=["{pattern}"]).'
            )


def packages_of(files: Files, main: str, folder: Path) -> dict[str, str]:
    """The version of each installed package that the study's code imports."""
    modules: set[str] = set()
    for _, node in _nodes(files, main):
        if isinstance(node, ast.Import):
            modules.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.add(node.module.partition(".")[0])
    own = {name.partition("/")[0].removesuffix(".py") for name in files}
    packages: dict[str, str] = {}
    for module in sorted(modules - own - set(sys.stdlib_module_names)):
        try:
            packages[module] = version(module)
        except PackageNotFoundError:
            packages |= {name: version(name) for name in _distributions_of(module, folder)}
    return packages


def changed_packages(registered: Mapping[str, str]) -> str:
    """Sentences to follow a study's failure to fit its log. Empty if its packages are as registered."""
    changed: dict[str, str] = {}
    for name, number in registered.items():
        with suppress(PackageNotFoundError, ValueError):
            if (installed := version(name)) != number:
                changed[f"{name}=={number}"] = f"{name} {installed}"
    if not changed:
        return ""
    schemas = " Another release of pydantic can write a `schema` differently." * any(
        pin.startswith("pydantic==") for pin in changed
    )
    return (
        f"The cause may be that this machine has {listed(list(changed.values()))}.{schemas} "
        f"Install what the study was registered with ({listed(list(changed))}), and try again."
    )


def _distributions_of(module: str, folder: Path) -> list[str]:
    names = packages_distributions().get(module, [])
    file: str = getattr(sys.modules.get(module), "__file__", None) or ""
    if file and not names and not file.startswith((*installed_folders(), os.path.join(folder, ""))):
        raise InputError(
            f"The study imports {file}, which is neither installed nor in the study's folder, "
            "so it cannot be registered. Move it beside the study's file."
        )
    return names


def _refuse_absolute_paths(files: Files, draft: StudyCode, plan: Plan) -> None:
    """A native reader opens a file unseen. By an absolute path it would reach past the private folder."""
    nodes = (node for _, node in _nodes(files, draft.main) if isinstance(node, ast.Constant))
    values = plan.model_dump(mode="json", exclude={"battery", *plan.item_tables()})  # Those are frozen.
    texts = {text for text in strings_in([*(node.value for node in nodes), values]) if len(text) < 4096}
    texts |= {quoted for text in texts for quoted in re.findall(r"['\"]([/~][^'\"]+)", text)}  # as in SQL
    absolute = [path for path in map(os.path.expanduser, texts) if os.path.isabs(path) and "\0" not in path]
    names = [text.lstrip("/") for text in texts if _DATA_FILE.search(text)]
    joined = [os.path.join(folder, name) for folder in absolute if os.path.isdir(folder) for name in names]
    for path in filter(_DATA_FILE.search, [*absolute, *joined]):
        its_own = path.startswith(installed_folders()) or (draft.watch and path in draft.watch.written)
        if os.path.isfile(path) and not its_own:
            raise InputError(
                f"The study names {path} by its absolute path, so a change to that file would go unnoticed. "
                "Put it beside the study's file, open it by a path from there, and declare it: "
                f'Study(…, files=["{Path(path).name}"]).'
            )


def _nodes(files: Files, main: str) -> Iterator[tuple[str, ast.AST]]:
    for name, source in files.items():
        if name == main or name.endswith(".py"):
            with suppress(SyntaxError, ValueError):
                yield from ((name, node) for node in ast.walk(ast.parse(source)))
