"""A study's helper modules, which are imported only while that study is active."""

import os
import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from .watch import installed_folders

PACKAGE = "study_folder"
"""The package that the main file belongs to, so that `from . import helper` works."""


class OwnModules:
    def __init__(self, folder: Path) -> None:
        self._folder, self._inside = folder, os.path.join(folder, "")
        self._modules = {PACKAGE: ModuleType(PACKAGE)}
        self._modules[PACKAGE].__path__ = [self._inside]
        self._search_path = [str(folder)]
        """With the folders inside it that the study has added to `sys.path`."""

    @property
    def files(self) -> list[str]:
        """By path from the folder."""
        files = (getattr(module, "__file__", None) for module in self._modules.values())
        return [Path(os.path.relpath(self._folder / file, self._folder)).as_posix() for file in files if file]

    @contextmanager
    def imported(self, main: str) -> Generator[None]:
        """They hide others of the same names, such as an earlier version's. The module `main` stays."""
        own = {path.stem for path in self._folder.iterdir() if path.suffix == ".py" or path.is_dir()}
        names = (own | {name.partition(".")[0] for name in self._modules}) - {"studyledger"}
        hidden = {n: m for n, m in sys.modules.copy().items() if n.partition(".")[0] in names and _place(m)}
        for name in hidden:
            del sys.modules[name]
        others, other_paths = {*sys.modules, main}, list(sys.path)
        sys.modules.update(self._modules)
        sys.path[:0] = self._search_path
        writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            yield
        finally:
            sys.dont_write_bytecode = writes_bytecode
            new = {name: module for name, module in sys.modules.copy().items() if name not in others}
            self._modules = {n: m for n, m in new.items() if (at := _place(m)) and self._holds(at)}
            for name in self._modules:
                del sys.modules[name]
            sys.modules.update(hidden)
            self._take_back_search_path(other_paths)

    def _take_back_search_path(self, others: list[str]) -> None:
        added = list(sys.path)
        for entry in filter(added.__contains__, others):
            added.remove(entry)
        self._search_path = [entry for entry in added if self._holds(entry)]
        for entry in self._search_path:
            sys.path.remove(entry)
            sys.path_importer_cache.pop(entry, None)

    def _holds(self, path: str) -> bool:
        return os.path.join(os.path.normpath(self._folder / path), "").startswith(self._inside)


def _place(module: object) -> str:
    """Where a module comes from. Empty if it is installed, or has no file."""
    names = getattr(module, "__dict__", {})
    place: str = names.get("__file__") or next(iter(names.get("__path__") or ()), "")
    return "" if place.startswith(installed_folders()) else place
