"""What a concurrent lane of a study knows of its surroundings."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .signals import EXITS, Blocked, Dropped, Halt, Skipped

T = TypeVar("T")


@dataclass(slots=True)
class Scope:
    """A unit, or the study outside any unit."""

    name: str | None
    done: bool
    """The log says that it has ended, so each of its steps must be there."""
    halted: bool = False
    """A step could not be taken. Whatever the study then derives in it would be wrong."""
    replies: int = 0
    """The model replies that it has had."""
    tasks: set[Any] = field(default_factory=set[Any])
    """The asyncio tasks that took a step in it."""

    async def ends_of_lanes(self) -> list[BaseException]:
        """asyncio.gather returns at the first error. Wait for the lanes that it leaves behind."""
        tasks = self.tasks - {asyncio.current_task()}
        if running := [task for task in tasks if not task.done()]:
            await asyncio.wait(running)
        return [error for task in tasks if not task.cancelled() and (error := task.exception())]


@dataclass(slots=True)
class Group:
    """The lanes of one `gather`."""

    outer: "Group | None"
    blocked: bool = False

    def is_blocked(self) -> bool:
        return self.blocked or (self.outer is not None and self.outer.is_blocked())


current_scope: ContextVar[Scope] = ContextVar("scope")
current_group: ContextVar[Group | None] = ContextVar("group", default=None)
latest_seq: ContextVar[int] = ContextVar("latest_seq", default=0)
"""The last event that the running lane depends on."""


def precedence(signal: BaseException) -> tuple[int, int, str]:
    """Which end of several lanes counts. It must not depend on their timing.

    A fault outranks a halt. A halt outranks a drop, since a halted lane is taken up again.
    """
    if isinstance(signal, Dropped):
        return (2 if isinstance(signal, Blocked) else 3), signal.evidence or 0, str(signal)
    return (4 if isinstance(signal, Skipped) else 1 if isinstance(signal, Halt) else 0), 0, ""


def run_lanes(
    runner: asyncio.Runner, main: Coroutine[Any, Any, T], on_exit: Callable[[], object] = lambda: None
) -> T:
    """Run to the end. asyncio would abandon every other lane as soon as one of them calls `sys.exit`."""
    with runner:
        task = runner.get_loop().create_task(main)
        while not task.done():
            try:
                runner.get_loop().run_until_complete(task)
            except EXITS:
                on_exit()
        return task.result()
