"""What an audit finds."""

from collections.abc import Iterable
from dataclasses import dataclass

from ...ledger.steps.phases import Phase


@dataclass(frozen=True)
class Deviation:
    kind: str
    allowed: bool
    events: tuple[int, ...]
    """The seq of each event that shows it."""
    text: str
    diff: str = ""
    """What changed in the study's files."""


@dataclass(frozen=True)
class Stage:
    """A row of the attrition table."""

    label: str
    count: int


@dataclass(frozen=True)
class Check:
    name: str
    applied: bool
    note: str = ""


@dataclass(frozen=True, repr=False)
class Audit:
    ok: bool
    """Every deviation is allowed."""
    status: int
    """The exit status: 1 after a violation, 4 if the study or part of it could not be executed, or else 0."""
    head: str
    events: int
    study: str | None
    state: str
    """One of: unregistered, imported, finished, stopped, unfinished."""
    simulated: bool
    imported: bool
    derived: bool
    """The ledger reuses an earlier one, so its plan was not registered before the data."""
    addresses: tuple[str, ...]
    """Where the calls went, unless the run used --sandbox."""
    unit: str
    planned: int | None
    realized: int | None
    attrition: tuple[Stage, ...]
    other_phases: tuple[Phase, ...]
    """`planned`, `realized` and `attrition` count only the main phase."""
    remarks: tuple[str, ...]
    """What is no deviation from the plan, but bears on how far the data can be trusted."""
    deviations: tuple[Deviation, ...]
    checks: tuple[Check, ...]
    summary: str
    """The first lines of the disclosure, as plain text."""
    disclosure: str
    """Markdown, to paste into a paper."""

    def __repr__(self) -> str:
        return self.summary

    def _repr_markdown_(self) -> str:
        return self.disclosure


def violation(kind: str, events: Iterable[int], text: str) -> Deviation:
    return Deviation(kind, False, tuple(events), text)


def allowed(kind: str, events: Iterable[int], text: str, diff: str = "") -> Deviation:
    return Deviation(kind, True, tuple(events), text, diff)
