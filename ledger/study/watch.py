"""Watching which files Python opens while a user's study is executed."""

import os
import site
import sys
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from ...schemas.errors import InputError

_SYSTEM = ("/usr/", "/etc/", "/proc/", "/sys/", "/dev/", "/System/", "/Library/")
_ENGINE = (
    "studyledger.ledger.steps.",
    "studyledger.ledger.runner.",
    "studyledger.replay.",
    "studyledger.analyses.",
)
_IMPORTS = ("importlib._bootstrap", "linecache")

is_watched: ContextVar[bool] = ContextVar("is_watched", default=True)
"""False during `run.once`, whose work may read anything because its result is logged."""


@cache
def installed_folders() -> tuple[str, ...]:
    root = Path(__file__).parents[2]
    ours = [root / package for package in ("schemas", "ledger", "replay", "analyses")]
    folders = [Path(os.__file__).parent, *site.getsitepackages(), site.getusersitepackages(), *ours]
    folders += [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
    return tuple({os.path.join(form(f), "") for f in folders for form in (os.path.abspath, os.path.realpath)})


class Watch:
    """Notes the files that are read inside `folder`, and refuses those that the study reads elsewhere."""

    def __init__(self, folder: Path) -> None:
        self.read: dict[str, None] = {}
        """By path from the folder."""
        self._folder = os.path.join(folder, "")
        self.written: set[str] = set()

    def opened(self, path: str, flags: int, caller: FrameType | None) -> None:
        if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self.written.add(path)
        elif path in self.written or path.startswith(installed_folders()) or not os.path.isfile(path):
            return
        elif path.startswith(self._folder):
            if not path.endswith(".pyc") and self._opener(path, caller, _ENGINE) != "other":
                self.read[Path(path).relative_to(self._folder).as_posix()] = None
        elif not path.startswith(_SYSTEM) and self._opener(path, caller, (*_ENGINE, *_IMPORTS)) == "study":
            raise InputError(
                f"The study reads {path}, which is outside its folder and so cannot be registered. "
                "Move it beside the study's file, and open it by a path from there"
            )

    def _opener(self, path: str, frame: FrameType | None, others: tuple[str, ...]) -> str | None:
        """Whom a file is opened for: the study, or one of the `others`. None in a thread of neither."""
        by_a_library = False
        while frame:
            file = frame.f_code.co_filename
            if frame.f_globals.get("__name__", "").startswith(others):
                return "other"
            if file.startswith(self._folder) and not file.startswith(installed_folders()):
                # A library keeps its caches and settings in hidden folders.
                return None if by_a_library and f"{os.sep}." in path else "study"
            by_a_library, frame = by_a_library or "-packages" in file, frame.f_back
        return None


_watches: list[Watch] = []


@contextmanager
def watching(watch: Watch) -> Generator[None]:
    _install()
    _watches.append(watch)
    try:
        yield
    finally:
        _watches.pop()


@cache
def _install() -> None:
    """Python cannot remove an audit hook, so there is one for good, which mostly does nothing."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watches and not isinstance(arguments[0], int) and is_watched.get():
            path = os.path.abspath(os.fsdecode(arguments[0]))
            _watches[-1].opened(path, arguments[2], sys._getframe().f_back)  # pyright: ignore[reportPrivateUsage]

    sys.addaudithook(hook)
