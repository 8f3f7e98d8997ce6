"""What a study is, and how a user's study file is loaded."""

import sys
import traceback
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...schemas.errors import InputError

if TYPE_CHECKING:
    from ...schemas.events import Question
    from ...schemas.plan import Plan
    from ..log.format import Event
    from ..sandbox.server import Handler
    from .steps import Run

BUILT_IN = {"contagion": "contagion", "peer-review": "peer_review"}
"""Each built-in study, and the name of its slice in every package."""


def _stand_in(plan: "Plan", questions: "Sequence[Question]") -> "Sequence[Handler]":
    from ..sandbox.model import StandIn

    return [StandIn(plan.sandbox, questions)]


@dataclass(frozen=True)
class Study:
    name: str
    plan: "type[Plan]"
    protocol: "Callable[[Run, Any], Awaitable[None]]"
    """A deterministic function of the plan and of what the steps of the run return."""
    version: int = 1
    """Of the protocol. A ledger is resumed and audited only by the version that registered it."""
    contingencies: Mapping[str, str] = field(default_factory=dict[str, str])
    """For each cause of a dropped unit, the sentence that the disclosure gives."""
    sandbox: "Callable[[Any, Sequence[Question]], Sequence[Handler]]" = _stand_in
    """The simulated services for a plan and its battery."""
    caveats: "Callable[[Iterable[Event]], Sequence[str]] | None" = None
    """What else the disclosure must say, given the study's own events."""


@dataclass(frozen=True)
class StudyFile:
    study: Study
    tables: str
    analyse: Callable[[Any, Any], Any] | None
    sha256: str
    path: Path


def load_study_file(path: Path) -> StudyFile:
    """Execute a file that the user named. Its fingerprint ignores a BOM and the kind of line end."""
    source = Path(path).read_bytes().removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
    fingerprint = sha256(source).hexdigest()
    module = ModuleType(f"studyledger_study_{fingerprint}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except Exception as error:
        beside = isinstance(error, ModuleNotFoundError) and Path(path).with_name(f"{error.name}.py").exists()
        hint = ". Move that code into the study's file, so that its fingerprint covers it." if beside else ""
        raise InputError(f"{path} cannot be loaded: {explain(error)}{hint}") from error
    study = getattr(module, "study", None)
    if not isinstance(study, Study):
        raise InputError(
            f"{path} must define `study = Study(name, plan, protocol)`. See `studyledger init study`."
        )
    if study.name in BUILT_IN:
        raise InputError(f"{path}: {study.name!r} is the name of a built-in study. Choose another.")
    return StudyFile(
        study, getattr(module, "TABLES", ""), getattr(module, "analyse", None), fingerprint, Path(path)
    )


def find_study(name: object, file: StudyFile | None) -> Study:
    """The study in the user's file, or else a built-in one. A name never selects any other code."""
    if file:
        if name != file.study.name:
            raise InputError(f"{file.path} defines the study {file.study.name!r}, not {name!r}.")
        return file.study
    if not isinstance(name, str) or name not in BUILT_IN:
        near = get_close_matches(str(name), BUILT_IN, n=1, cutoff=0.8)
        hint = f"Did you mean {near[0]!r}?" if near else "Name its file with --study FILE."
        raise InputError(f"{name!r} is not a built-in study ({', '.join(BUILT_IN)}). {hint}")
    return import_module(f"..studies.{BUILT_IN[name]}.protocol", __package__).study


def explain(error: BaseException) -> str:
    """An error in a study's code, with the last line of that code which it passed through."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith(
            ("studyledger_study_", "studyledger.ledger.studies")
        ):
            place = f" ({Path(frame.f_code.co_filename).name}, line {line})"
    return f"{type(error).__name__}: {error}{place}"
