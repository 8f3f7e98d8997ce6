"""What a live run writes, and whether it may go on."""

import asyncio
from collections import deque
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

from ..log.format import Event
from ..log.writer import Ledger
from ..steps.history import History
from ..steps.labels import labelled
from ..steps.performer import Step
from ..steps.signals import Halt
from .shortening import Shortener


class Pause(NamedTuple):
    """Why a run ends unfinished. The fields of `run.paused`."""

    cause: str
    message: str


class Journal:
    def __init__(self, ledger: Ledger, history: History) -> None:
        self.ledger, self.state = ledger, history.state
        self.halted = asyncio.Event()
        self.pause: Pause | None = None
        self.error: BaseException | None = None
        self.set_aside: dict[str, str] = {}
        """The units that this run has given up, each with the reason."""
        self.notices = deque[str]()
        """For the operator. Another thread takes them from here."""
        self.writing = 0
        """How many events are on their way to the disk."""
        self.shortener = Shortener(self._store_text)
        for id, offset in history.texts.items():
            self.shortener.know(id, history.read(offset).data["text"])

    async def append(self, step: Step, type: str, data: dict[str, Any]) -> Event:
        """Put an event of a step on disk. The state sees it before anything is awaited."""
        with self._writing():
            stored = self.shortener.shorten(step.unit, step.key, data) if type == "model.requested" else data
            stored = labelled(stored, step.unit)
            self.state.apply(type, step.key, stored)
            seq, hash = await self.ledger.append_async(type, stored, step.key)
        return Event(seq, "", type, step.key, data, "", hash)

    async def append_about_the_run(self, type: str, data: dict[str, Any]) -> None:
        with self._writing():
            self.state.apply(type, None, data)
            await self.ledger.append_async(type, data)

    @contextmanager
    def _writing(self) -> Generator[None]:
        self.writing += 1
        try:
            yield
        except Exception as error:
            self.fail(error)
            raise Halt from error
        finally:
            self.writing -= 1

    def halt(self, cause: str, message: str) -> None:
        """Start nothing more. Replies that are on their way are still logged."""
        self.pause = self.pause or Pause(cause, message)
        self.halted.set()

    def stop(self, cause: str, message: str) -> NoReturn:
        self.halt(cause, message)
        raise Halt

    def fail(self, error: BaseException) -> None:
        self.error = self.error or error
        self.halt("error", type(error).__name__)

    def _store_text(self, id: str, text: str) -> None:
        self.ledger.append("text.stored", labelled({"text": text}), f"text/{id}")
        self.state.counts["text.stored"] += 1
