"""What an audit finds."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Deviation:
    kind: str
    allowed: bool
    events: tuple[int, ...]
    """The seq of each event that shows it."""
    text: str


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
    head: str
    events: int
    study: str | None
    state: str
    """One of: unregistered, imported, finished, stopped, unfinished."""
    simulated: bool
    imported: bool
    addresses: tuple[str, ...]
    """Where the calls went, unless the run used --sandbox."""
    unit: str
    planned: int | None
    realized: int | None
    attrition: tuple[Stage, ...]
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


def allowed(kind: str, events: Iterable[int], text: str) -> Deviation:
    return Deviation(kind, True, tuple(events), text)
