"""The batches that a ledger has submitted, and the attempts that wait in them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import orjson

BATCH_EVENTS = ("run.batch_requested", "run.batch_created")


def attempt_id(key: str | None, attempt: int) -> str:
    """How an attempt is named in a batch, where a step's key is not allowed."""
    return sha256(orjson.dumps([key, attempt])).hexdigest()[:24]


@dataclass
class SubmittedBatch:
    time: float
    size: int
    id: str | None = None
    """The provider's, once it is known."""


@dataclass
class BatchState:
    submissions: dict[str, SubmittedBatch] = field(default_factory=dict[str, SubmittedBatch])
    """By label."""
    waiting: dict[str, str | None] = field(default_factory=dict[str, str | None])
    """Each attempt for a batch that has no outcome yet, with the label of that batch if it has one."""

    def holds(self, key: str | None, attempt: int) -> bool:
        return bool(self.waiting) and attempt_id(key, attempt) in self.waiting

    def apply(self, type: str, data: Mapping[str, Any]) -> None:
        if type == "run.batch_requested":
            self.submissions[data["label"]] = SubmittedBatch(data["time"], len(data["attempts"]))
            self.waiting |= {id: data["label"] for id in data["attempts"] if id in self.waiting}
        elif data["label"] in self.submissions:
            self.submissions[data["label"]].id = data["id"]
