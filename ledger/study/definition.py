"""What a study is, and how a built-in one is found."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache
from importlib.metadata import EntryPoints, distribution
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from ...schemas.errors import InputError

if TYPE_CHECKING:
    from ...schemas.description import Description
    from ...schemas.events import EventData, Question
    from ...schemas.plan import Plan
    from ..log.format import Event
    from ..sandbox.replies import Respond, SimulatedCall
    from ..sandbox.server import Handler
    from ..steps.run import Run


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
    tables: str | Path | Callable[[Any], str] = ""
    """SQL that creates views over `events`, the file that holds it, or a function of the plan."""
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
    setup_faults: Sequence[str] = ()
    """Causes of drops that point to a wrongly described service. A real run pauses after three drops for
    one of them, as long as no unit has finished."""

    def function(self, name: Literal["analyse", "explore", "power"]) -> Callable[..., Any] | None:
        given = getattr(self, name)
        return resolve_name(given) if isinstance(given, str) else given

    def sql(self, plan: "Callable[[], Plan]") -> str:
        if isinstance(self.tables, Path):
            return self.tables.read_text(encoding="utf-8")
        return self.tables if isinstance(self.tables, str) else self.tables(plan())

    def services(
        self, plan: "Plan", questions: "Sequence[Question]", items: Any = None
    ) -> "Sequence[Handler]":
        """The handlers of this study's sandbox."""
        from ..sandbox.model import StandIn

        def respond(call: "SimulatedCall") -> Any:
            return self.simulate(replace(call, plan=plan, items=items or {})) if self.simulate else None

        return self.sandbox(plan, questions) if self.sandbox else [StandIn(plan.sandbox, respond)]


@cache
def _built_in() -> EntryPoints:
    return distribution("studyledger").entry_points.select(group="studyledger.studies")


def built_in_names() -> list[str]:
    return sorted(_built_in().names)


def find_study(name: object, own: Study | None = None, version: object = None) -> Study:
    """The user's own study, or else a built-in one. A name never selects any other code.

    Without a `version`, or with one that does not exist, it is the latest.
    """
    if own:
        if name != own.name:
            raise InputError(f"The file defines the study {own.name!r}, not {name!r}.")
        return own
    if not isinstance(name, str) or name not in built_in_names():
        near = get_close_matches(str(name), names := built_in_names(), n=1, cutoff=0.8)
        hint = (
            f"Did you mean {near[0]!r}?" if near else "Name its file with --study FILE, or use --trust-code."
        )
        raise InputError(f"{name!r} is not a built-in study ({', '.join(names)}). {hint}")
    versions: Sequence[Study] = _built_in()[name].load()
    return next((study for study in versions if study.version == version), versions[-1])
