"""A unit's transcript, as it is shown: its calls, its requests to other services, and what it logged."""

from dataclasses import dataclass, field
from typing import ClassVar

from ...ledger.models.turns import Turn
from .index import Unit


@dataclass
class ShownEvent:
    """An event that is shown as its fields."""

    kind: ClassVar[str] = "note"
    key: str
    seqs: list[int]
    type: str
    fields: str
    withheld: bool = False
    inner_unit: str | None = None
    """The unit inside this one that it starts or ends."""


@dataclass
class ShownAttempt:
    number: int
    outcome: str = "no outcome yet"
    """Such as "responded", "blocked" or "HTTP 409"."""
    facts: str = ""
    """Its cause, time, tokens and cost."""
    reply: list[Turn] = field(default_factory=list[Turn])
    body: str = ""
    """What came back, if it holds no turn: an error, or the reply of another service."""
    trouble: bool = False
    withheld: bool = False
    seqs: list[int] = field(default_factory=list[int])


@dataclass
class Call:
    """A call to a model or to another service, with all of its attempts."""

    kind: ClassVar[str] = "call"
    key: str
    seqs: list[int]
    target: str = ""
    """The model, or the method and path."""
    is_to_a_model: bool = True
    settings: str = ""
    continues: str = ""
    """The key of an earlier call whose conversation this one carries on."""
    earlier: list[Turn] = field(default_factory=list[Turn])
    """The turns that the transcript has shown already, with that call."""
    turns: list[Turn] = field(default_factory=list[Turn])
    attempts: list[ShownAttempt] = field(default_factory=list[ShownAttempt])
    readings: list[ShownEvent] = field(default_factory=list[ShownEvent])
    """What the study logged under the same key, after the reply."""
    withheld: bool = False


@dataclass
class Transcript:
    unit: Unit
    entries: list[Call | ShownEvent]
    """In the order in which they began."""
