"""What a study is, and how a user's study file is loaded."""

import sys
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from ...schemas.errors import InputError
from ..steps.signals import explain

if TYPE_CHECKING:
    from ...schemas.description import Description
    from ...schemas.events import EventData, Question
    from ...schemas.plan import Plan
    from ..log.format import Event
    from ..sandbox.replies import Respond, SimulatedCall
    from ..sandbox.server import Handler
    from ..steps.run import Run

BUILT_IN = {"contagion": "contagion", "peer-review": "peer_review"}
"""Each built-in study, and the name of its slice in every package."""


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
    sandbox: "Callable[[Any, Sequence[Question]], Sequence[Handler]] | None" = None
    """The simulated services for a plan and its battery, for a study that needs more than `simulate`."""
    caveats: "Callable[[Iterable[Event]], Sequence[str]] | None" = None
    """What else the disclosure must say, given the study's own events."""
    simulate: "Respond | None" = None
    """The simulated model's reply to a call."""
    events: "Sequence[type[EventData]]" = ()
    """The study's own typed events. `run.log` and the audit hold each to its schema."""
    tables: str | Path = ""
    """SQL that creates views over `events`, or the file that holds it."""
    analyse: Callable[[Any, Any], Any] | str | None = None
    """The registered analysis, of the tables and the plan. "module:function" is imported when needed."""
    explore: Callable[[Any, Any], Any] | str | None = None
    """Like `analyse`, for tables and figures that were not registered."""
    power: Callable[..., Any] | str | None = None
    """The simulation behind `studyledger power`."""
    describe: "Callable[[Any], Description] | None" = None
    """A plan of this study in plain words."""
    departures: Callable[[Any], Sequence[str]] | None = None
    """A sentence for each value of a plan that differs from the study's published registration."""
    files: Sequence[str] = ()
    """Patterns of further files to register, such as those that a native reader opens."""
    rehearsed_units: int | None = None
    """How many units the rehearsal runs, if the first few take every path. None: the whole study."""

    def function(self, name: Literal["analyse", "explore", "power"]) -> Callable[..., Any] | None:
        given = getattr(self, name)
        return resolve_name(given) if isinstance(given, str) else given

    @property
    def sql(self) -> str:
        return self.tables if isinstance(self.tables, str) else self.tables.read_text(encoding="utf-8")

    def services(
        self, plan: "Plan", questions: "Sequence[Question]", items: Any = None
    ) -> "Sequence[Handler]":
        """The handlers of this study's sandbox."""
        from ..sandbox.model import StandIn

        def respond(call: "SimulatedCall") -> str | None:
            return self.simulate(replace(call, plan=plan, items=items or {})) if self.simulate else None

        return self.sandbox(plan, questions) if self.sandbox else [StandIn(plan.sandbox, respond)]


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
