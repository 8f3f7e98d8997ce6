"""The steps that a log can lack, and the one object that a `Run` hands them to."""

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from ..log.format import Event
from ..models.calls import ModelCall
from .http import HttpCall
from .lanes import Group
from .matching import Finding


@dataclass(slots=True)
class Step:
    unit: str | None
    """The unit that takes it. For the start and the end of a unit, the unit around that one."""
    key: str


@dataclass(slots=True)
class Note(Step):
    """Something that the study derived, or the start or the end of a unit."""

    type: str
    data: dict[str, Any]


@dataclass(slots=True)
class ModelStep(Step):
    call: ModelCall
    attempts: int
    """Those that the log holds already."""
    group: Group | None

    @property
    def skipped(self) -> bool:
        """Whether another call of its `gather` has been blocked."""
        return self.group is not None and self.group.is_blocked()


@dataclass(slots=True)
class HttpStep(Step):
    call: HttpCall
    attempts: int


@dataclass(slots=True)
class WorkStep(Step):
    """Work that cannot be repeated."""

    work: Callable[[], Any]
    given: Any
    simulated: Any
    """What a rehearsal takes for its result, or `...` if the study gave nothing."""
    attempts: int


class Performer(Protocol):
    """A live run performs a missing step and stops at a finding. A re-execution notes both."""

    @property
    def width(self) -> int:
        """How many units of one `each` are under way at once."""
        ...

    @property
    def backwards(self) -> bool:
        """Whether units and lanes start in reverse order, which must not change what a study does."""
        ...

    def repeats(self, unit: str) -> bool:
        """Whether a unit that has ended is executed again, or only gives its logged result."""
        ...

    def turn(self, unit: str | None) -> AbstractAsyncContextManager[Any]:
        """A model call is built and made inside this, so that calls which wait take no memory."""
        ...

    async def room_for_a_lane(self) -> None:
        """A lane starts only once a call would get its turn, so that waiting lanes hold no prompts."""

    async def perform(self, step: Step) -> Event:
        """Returns the event that ends a step which the log lacks, or raises `Halt`."""
        ...

    def report(self, findings: Iterable[Finding]) -> None:
        """The log is not what the study gives. This may raise `Halt`."""

    def fail(self, error: BaseException) -> None:
        """The study raised an error, or tried to exit."""

    def leave(self, unit: str) -> None:
        """Work on a unit is over, whether or not the unit ended."""
