"""A ledger that calls are recorded in, and the keys that they get there."""

import os
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from ...schemas.errors import InputError
from ..log.reader import open_ledger
from ..log.writer import Ledger


def refuse_a_study(path: Path) -> None:
    """A study's audit would count recorded calls as violations, for good."""
    with open_ledger(path) as file:
        for line in file:
            if b'","type":"study.registered",' in line[:100]:
                raise InputError(f"{path} holds a registered study. Record into a ledger of its own.")
            if b'","type":"model.requested",' in line[:100]:
                return  # No study is registered after a call.


class Place(NamedTuple):
    """Where the events of an attempt go."""

    ledger: Ledger
    key: str
    attempt: int


class Recorder:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.path = ledger, ledger.path.resolve()
        self.key_prefix = "call/"
        self._latest = ContextVar[tuple[int, Place] | None]("the latest attempt", default=None)

    def place(self, request: Any) -> Place:
        """A new key, or the next attempt of the one before if the request says that it is a retry."""
        # An SDK makes the attempts of a call one after another, in one thread or task.
        identity, latest = hash((request.method, str(request.url), content_of(request))), self._latest.get()
        if latest and latest[0] == identity and request.headers.get("x-stainless-retry-count", "0") != "0":
            place = latest[1]._replace(attempt=latest[1].attempt + 1)
        else:
            place = Place(self.ledger, self.key_prefix + os.urandom(8).hex(), 1)
        self._latest.set((identity, place))
        return place


def content_of(request: Any) -> bytes:
    try:
        return request.content
    except RuntimeError:  # An upload from a file or a generator, which reading would use up.
        return b""
