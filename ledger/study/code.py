"""A user's study as code to execute. Once it is registered, it runs from a private copy of its files."""

import os
import shutil
import sys
import threading
import weakref
from collections.abc import Generator
from contextlib import chdir, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp
from types import ModuleType
from typing import Any

from ...schemas.errors import CheckFailed, InputError
from ..log.reader import StrPath
from ..steps.signals import EXITS, explain
from ..steps.state import State
from .definition import Study, built_in_names
from .files import Files, StoredFiles, Version, differ, fingerprints, is_plain_path, read_file, write_files
from .modules import PACKAGE, OwnModules
from .scratch import copy_folder
from .watch import Watch, watching

UNSAVED = "0" * 64
"""The fingerprint of a study that has no file, as in a notebook."""

_MODULE_NAMES = {"TABLES": "tables", "analyse": "analyse", "explore": "explore", "simulate": "simulate"}
_one_at_a_time = threading.RLock()
"""The working directory and the imported modules belong to the whole process."""


class StudyCode:
    def __init__(self, path: Path, files: Files, folder: Path | None, study: Study | None = None) -> None:
        self.path = path
        """Its main file, as messages name it."""
        self.files, self.main = files, path.name
        self.folder = folder
        """Where it runs. None if it has no file, or was registered by release 0.1.0, which stored none."""
        self.watch = Watch(folder) if folder else None
        self.is_draft = self.from_ledger = False
        self._study = study
        self._modules = OwnModules(folder) if folder else None
        self._depth = 0

    @classmethod
    def in_place(cls, path: Path) -> "StudyCode":
        """A study that is not registered yet. Executing it shows which files it reads."""
        code = cls(path, {path.name: read_file(path)}, path.absolute().parent.resolve())
        code.is_draft = True
        return code

    @classmethod
    def apart(cls, path: Path, files: Files) -> "StudyCode":
        """A study that can read these files and no others."""
        parent = Path(mkdtemp(prefix="studyledger-")).resolve()
        code = cls(path, files, parent / "study")
        weakref.finalize(code, _remove_copy, parent, frozenset(files), os.getpid())
        write_files(parent / "study", files)
        return code

    def scratch_copy(self) -> "StudyCode":
        """This draft, in a copy of its folder that is thrown away with all that it writes there."""
        assert self.watch is not None
        parent = Path(mkdtemp(prefix="studyledger-")).resolve()
        code = StudyCode(self.path, self.files, parent / "study")
        weakref.finalize(code, _remove_copy, parent, None, os.getpid())
        copy_folder(self.watch.source, parent / "study")
        code.is_draft, code.watch = True, Watch(parent / "study", self.watch.source)
        code.watch.read = {**dict.fromkeys(self.imported), **self.watch.read}
        return code

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def sha256(self) -> str:
        return sha256(self.files[self.main]).hexdigest() if self.files else UNSAVED

    @cached_property
    def _name(self) -> str:
        return f"studyledger_study_{self.sha256}"

    @property
    def study(self) -> Study:
        """Asking for this executes the main file, once."""
        if self._study is None:
            with self.active():
                self._study = self._load()
        return self._study

    @property
    def imported(self) -> list[str]:
        """The modules that it has imported from its folder, by path from there."""
        return self._modules.files if self._modules else []

    @contextmanager
    def active(self) -> Generator[None]:
        """Call the study's functions inside this. It changes the working directory, so use absolute paths."""
        with _one_at_a_time:
            self._depth += 1
            try:
                if self.folder and self.watch and self._modules and self._depth == 1:
                    with chdir(self.folder), self._modules.imported(self._name), watching(self.watch):
                        yield
                else:
                    yield
            finally:
                self._depth -= 1

    def _load(self) -> Study:
        module, file = ModuleType(self._name), self.path
        module.__file__ = str(self.folder / self.main if self.folder else file)
        module.__package__ = PACKAGE if self.folder else None
        sys.modules[module.__name__] = module
        try:
            exec(compile(self.files[self.main], module.__file__, "exec"), module.__dict__)
        except (Exception, *EXITS) as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            hint = ""
            if isinstance(error, ModuleNotFoundError) and error.name == file.absolute().parent.name:
                hint = ". Import a module beside it without the folder's name, as in `from . import helper`."
            raise InputError(f"{file} cannot be loaded: {explain(error)}{hint}") from error
        study = getattr(module, "study", None)
        if not isinstance(study, Study):
            raise InputError(
                f"{file} must define `study = Study(name, plan, protocol)`. See `studyledger init study`."
            )
        own: dict[str, Any] = {
            field: value
            for name, field in _MODULE_NAMES.items()
            if not isinstance(value := getattr(module, name, module), ModuleType)  # as by `import simulate`
        }
        return _checked(replace(study, **own), file)


StudySource = StrPath | Study | StudyCode | None
"""How a caller names a user's study: by its main file, or as an object."""


def active(code: StudyCode | None) -> Any:
    return code.active() if code else nullcontext()


def open_study(
    ledger: StrPath | None, study: StudySource = None, trust_code: bool = False
) -> StudyCode | None:
    """The user's study for a ledger, if the caller names one or trusts the ledger's. Nothing is executed yet.

    Beside a named file, exactly those files count that the ledger registers.
    """
    if study is not None and trust_code:
        raise InputError("Give either --study FILE or --trust-code, not both.")
    if isinstance(study, Study):
        return StudyCode(Path(study.name), {}, None, _checked(study, "The study"))
    if isinstance(study, StudyCode) or (study is None and not trust_code):
        return study
    stored = StoredFiles(Path(ledger)) if ledger and os.path.exists(ledger) else None
    version = stored.versions[-1] if stored and stored.versions else None
    if study is None:
        return stored_code(stored, version) if stored and version else None
    path = Path(study)
    if version is None:
        return StudyCode.in_place(path)
    files = {path.name: read_file(path)}
    if version.main is None:
        return StudyCode(path, files, None)
    for name in filter(is_plain_path, version.fingerprints.keys() - {version.main}):
        with suppress(FileNotFoundError):
            files[name] = read_file(path.parent / name)
    return StudyCode.apart(path, files)


def stored_code(stored: StoredFiles, version: Version) -> StudyCode:
    if version.main is None:
        raise InputError(
            "This ledger holds only the fingerprint of its study. Name the file with --study FILE."
        )
    code = StudyCode.apart(Path(version.main), stored.read(version))
    code.from_ledger = True
    return code


def _checked(study: Study, source: object) -> Study:
    if study.name in built_in_names():
        raise InputError(f"{source}: {study.name!r} is the name of a built-in study. Choose another.")
    return study


def _remove_copy(parent: Path, registered: frozenset[str] | None, owner: int) -> None:
    """What a study wrote beside its `registered` files is kept."""
    if os.getpid() != owner:
        return
    folder = parent / "study"
    files = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    if registered and (written := [n for n in files if n not in registered and not n.endswith(".pyc")]):
        print(f"The study wrote {written[0]} in its private folder, which is kept: {folder}", file=sys.stderr)
    else:
        shutil.rmtree(parent, ignore_errors=True)


def is_registered(code: StudyCode, ledger: Path, state: State, *, exactly: bool = False) -> bool:
    """Whether these are the study's files as they stand in the ledger, apart from a function `explore`."""
    if state.main is None:
        return code.sha256 == state.study_sha256
    own = {state.main if name == code.main else name: content for name, content in code.files.items()}
    if (same := fingerprints(own) == state.files) or exactly:
        return same
    stored = StoredFiles(ledger)
    with suppress(CheckFailed):
        held = {n: stored.content(n, sha) for n, sha in state.files.items() if sha not in stored.withheld}
        return not differ(
            held, {n: own[n] for n in own if state.files.get(n) not in stored.withheld}, state.main
        )
    return False
