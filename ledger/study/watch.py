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
_FILE_MODULES = ("pathlib", "glob", "os", "codecs")
_LISTINGS = frozenset(("os.listdir", "os.scandir", "glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob"))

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

    def __init__(self, folder: Path, source: Path | None = None) -> None:
        self.source = source or folder
        """The user's folder, of which `folder` may be a scratch copy."""
        self.read: dict[str, None] = {}
        """By path from the folder."""
        self.listed: set[str] = set()
        """The patterns whose files the study has listed, from the folder."""
        self.written: set[str] = set()
        self._folder = os.path.join(folder, "")

    def opened(self, path: str, flags: int, caller: FrameType | None) -> None:
        if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self.written.add(path)
        elif path in self.written or path.startswith(installed_folders()) or not os.path.isfile(path):
            return
        elif name := self._name(path):
            if not path.endswith(".pyc") and self._opener(path, caller, _ENGINE) != "other":
                self.read[name] = None
        elif self._is_an_input(path, caller):
            raise InputError(
                f"The study reads {path}, which is outside its folder or is named by an absolute path. It "
                "cannot be registered. Put it beside the study's file, and open it by a path from there"
            )

    def lists(self, pattern: str, caller: FrameType | None) -> None:
        if (name := self._name(pattern)) and self._is_study(caller):
            self.listed.add(name)

    def _name(self, path: str) -> str | None:
        for folder in (self._folder, os.path.join(self.source, "")):
            if path.startswith(folder):
                return Path(path).relative_to(folder).as_posix()
        return None

    def _is_an_input(self, path: str, caller: FrameType | None) -> bool:
        """A library may read the system's files. Time zones are opened with no frame of their library."""
        if path.startswith(_SYSTEM):
            return self._is_study(caller) and "/zoneinfo/" not in path
        return self._opener(path, caller, (*_ENGINE, *_IMPORTS)) == "study"

    def _is_study(self, frame: FrameType | None) -> bool:
        """Whether the study's own code is asking, and not a library that it has called."""
        while frame and _module(frame) in _FILE_MODULES:
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else ""
        return file.startswith(self._folder) and not file.startswith(installed_folders())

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


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]


def _pattern(event: str, arguments: tuple[Any, ...], caller: FrameType | None) -> str | None:
    """What a listing asks for. None for the folders that a glob looks through, as it has its own pattern."""
    if isinstance(arguments[0], int):
        return None
    first = os.fsdecode(arguments[0] or ".")
    if event.startswith("glob"):
        return os.path.join(os.fsdecode(arguments[2] or ""), first)
    if event.startswith("pathlib"):
        return os.path.join(first, "**" if event.endswith("rglob") else "", arguments[1])
    if caller and _module(caller) in ("glob", "pathlib") and caller.f_code.co_name != "iterdir":
        return None
    return os.path.join(first, "*")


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
        elif event in _LISTINGS and _watches and is_watched.get():
            caller = sys._getframe().f_back  # pyright: ignore[reportPrivateUsage]
            if pattern := _pattern(event, arguments, caller):
                _watches[-1].lists(os.path.abspath(pattern), caller)

    sys.addaudithook(hook)
