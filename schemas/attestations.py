"""The events that vouch for other events: a timestamp, and the close of a withheld copy."""

from .events import EventData

TALLIED = (
    "ledger.recovered",
    "run.paused",
    "run.started",
    "software.changed",
    "study.amended",
    "unit.dropped",
    "unit.finished",
    "unit.started",
)
"""The types that the end of a study counts, so that a stub cannot pass one of them off as something else."""


class StudyStamped(EventData):
    """An RFC 3161 authority dated the events so far."""

    type = "study.stamped"
    authority: str
    """Its address."""
    time: str
    """The time in the token, in UTC."""
    checkpoint: str
    """The text that it stamped: an unsigned checkpoint of this ledger."""
    token: str
    """Its reply, in base64."""
    seed: str | None
    """The seed of every draw, if the registration left it to this token."""


class LedgerWithheld(EventData):
    """The last line of a copy in which stubs stand for the lines whose text is withheld."""

    type = "ledger.withheld"
    root: str
    """The Merkle root, in base64, of all the lines above as they stand in this copy."""
    stubs: int
    """How many lines are stubs."""
    reason: str
    """The publisher's reason."""
    all_text: bool
    """The text of every unit is withheld."""
    units: list[str]
    """The units whose text is withheld, unless that of all is."""
    salted: bool
    """False if a guess at some withheld text could be confirmed from a hash."""
    executable: bool
    """The other units can be executed again without the withheld text."""
    analysable: bool
    """The registered analysis gave the original's verdict on this copy, and no number that differs."""
    lacking_results: list[str]
    """The parts of the original's result that it did not give."""
