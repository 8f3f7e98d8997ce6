"""The `data` of the events that all studies share: the log's own, a study's, a run's and a unit's."""

from types import ModuleType
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from .base import EXACT
from .plan import Size, Source

ENGINE = 2
"""The version of how steps are stored. Since version 2, their data end with the two labels below."""
UNIT = "_unit"
"""The unit that took a step."""
SALT = "_salt"
"""Random text, so that nobody can confirm a guess at a withheld line from its hash."""


class Record(BaseModel):
    """A JSON object with exactly these fields."""

    model_config = EXACT


class EventData(Record):
    """The `data` of the events of one `type`."""

    type: ClassVar[str]


def declared_in(module: ModuleType) -> tuple[type[EventData], ...]:
    """The event types that a module defines."""
    classes = (value for value in vars(module).values() if isinstance(value, type))
    return tuple(each for each in classes if issubclass(each, EventData) and hasattr(each, "type"))


class LedgerCreated(EventData):
    """Line 1 of every ledger."""

    type = "ledger.created"
    format: Literal[1]
    id: str
    """A random name for this ledger, which its checkpoints repeat."""


class TailRecovered(EventData):
    """A writer found bytes after the last newline, saved them beside the ledger and removed them."""

    type = "ledger.tail_recovered"
    bytes: int
    """How many bytes were removed."""
    sha256: str
    """Their hash."""
    saved_as: str
    """The file that holds them."""


class LedgerRecovered(EventData):
    """This ledger is the sound prefix of a damaged one."""

    type = "ledger.recovered"
    source: str
    """The damaged file's name."""
    first_bad_line: int
    """The line at which the damaged file was cut."""
    problem: str
    """What was wrong with that line."""
    cut_lines: int
    """How many lines were cut."""
    cut_bytes: int
    """How many bytes were cut."""
    cut_sha256: str
    """The hash of those bytes."""


class Versions(Record):
    protocol: int
    """The version of the study's protocol."""
    studyledger: str
    """The release of this package."""
    anthropic: str
    """The release of Anthropic's SDK."""
    engine: int = 1
    """The version of how steps are stored. Steps have `_unit` and `_salt` from version 2 on."""
    formats: dict[str, int] = {"anthropic": 1}
    """The version of each wire format."""


class Derivation(Record):
    """The ledger whose outcomes this one reuses."""

    ledger: str
    """Its file name."""
    head: str
    """The hash of its last event."""
    events: int
    """How many events it had."""
    reason: str
    """The reason that was given with --reason."""
    changes: list[str]
    """How this plan and this study differ from that one, in words."""
    diff: str
    """The changes to the study's files."""
    units: int
    """The units that had finished in it."""
    replies: int
    """The model replies that it held."""
    effects: int
    """The requests with an effect elsewhere that it, or a ledger before it, had made."""
    earlier: list[str]
    """What it said of the ledgers that it was derived from in turn."""


class StudyRegistered(EventData):
    """The study was registered. This comes before any spending."""

    type = "study.registered"
    plan: dict[str, Any]
    """The plan, with every default filled in."""
    versions: Versions
    planned: Size
    seed: str | None
    """The seed of every draw. Null if it is left to the first timestamp."""
    simulated: bool
    """Whether the study runs against the sandbox."""
    source: Source
    """Whether the data come from a run or from an imported file."""
    study_sha256: str | None
    """The fingerprint of a user's study file."""
    main: str | None = None
    """That file's name."""
    files: dict[str, str] = {}
    """The SHA-256 of each file of a user's study, by its path from the study's folder."""
    packages: dict[str, str] = {}
    """The version of each installed package that those files import."""
    stated: list[str] | None = None
    """The top-level keys of the plan, and the caps, that were given, and not left to their defaults."""
    derived: Derivation | None = None


class FileStored(EventData):
    """A file of a user's study. The key is `file/<sha256>`."""

    type = "file.stored"
    sha256: str
    text: str | None = None
    """Its content, if that is UTF-8 text."""
    base64: str | None = None
    """Its content, if that is anything else."""


class RowFrozen(EventData):
    """A row of a table of items, or a question of the battery. The key is `<table>/<id>`."""

    type = "row.frozen"
    table: str
    id: str
    values: dict[str, Any]
    """The row's cells, by column."""


class TextStored(EventData):
    """Long text that several requests share. The key is `text/<id>`."""

    type = "text.stored"
    text: str


class Question(Record):
    task_id: str
    question: str
    answer: str
    aliases: list[str]
    """The accepted answers in normal form: sorted, distinct, none empty."""


class BatteryFrozen(EventData):
    """The battery is complete. The protocol never receives its answers."""

    type = "battery.frozen"
    sha256: str | None = None
    """The fingerprint that the plan pins. It stands here, so that it can be withheld with a question."""
    questions: list[Question] | None = None
    """The questions, in a ledger of release 0.1.0. Later ledgers have a `row.frozen` for each."""


class RehearsalPassed(EventData):
    """The study ran against the sandbox in a throwaway ledger."""

    type = "rehearsal.passed"
    units: int
    calls: int
    phases: dict[str, int] = {}
    """The units of each phase, if the rehearsal reached the study's end."""
    cut_short: str | None = None
    """Why the study could not go on with the stand-in's replies. Its first real unit then runs alone."""
    ceiling_usd: float = 0.0
    """The most that one of its calls could have cost, on average."""


class Change(Record):
    key: str
    """A dotted key, such as operations.max_usd."""
    old: Any
    new: Any


class StudyAmended(EventData):
    """Operational values, or a user's study file, changed from this event on."""

    type = "study.amended"
    reason: str
    """The reason that was given with --amend."""
    changes: list[Change]
    study_sha256: str | None
    """The fingerprint of a user's study file from here on."""
    main: str | None = None
    files: dict[str, str] = {}
    """The study's files, as in the registration. The new ones are stored before this event."""
    packages: dict[str, str] = {}


class SoftwareChanged(EventData):
    """A resume runs on another version of this package or of the SDK."""

    type = "software.changed"
    old: Versions
    new: Versions


class StudyStopped(EventData):
    """The operator ended the study early."""

    type = "study.stopped"
    reason: str
    units_ended: int
    """How many units had finished or been dropped, so that none can later be passed off as unfinished."""
    tally: dict[str, int] | None = None
    """The same counts as in `study.finished`."""


class StudyFinished(EventData):
    """The protocol ran to its end."""

    type = "study.finished"
    tally: dict[str, int] | None = None
    """How many amendments, drops and the like came before it, so that a withheld copy cannot hide one."""


class RunStarted(EventData):
    """A process began or resumed the run."""

    type = "run.started"
    address: str
    """Where model calls go. Several addresses are joined by commas."""
    limit: int | None
    """The value of --limit, if it was given."""


class RunPaused(EventData):
    """A process left the run unfinished, in good order."""

    type = "run.paused"
    cause: Literal[
        "limit",
        "max_calls",
        "max_usd",
        "service",
        "quota",
        "set_aside",
        "truncated",
        "drops",
        "interrupt",
        "error",
    ]
    message: str
    """What the run told the operator."""
    units_ended: int
    """How many units had finished or been dropped."""


class BatchRequested(EventData):
    """A batch is about to be created at the provider. This is on disk first."""

    type = "run.batch_requested"
    label: str
    """A random name. The name of each item begins with it, so that the batch can be found again."""
    time: int
    """When it was requested, in seconds since 1970."""
    attempts: list[str]
    """For each attempt, the first 24 digits of the SHA-256 of the compact JSON `[key,attempt]`."""


class BatchCreated(EventData):
    """The provider has the batch."""

    type = "run.batch_created"
    label: str
    """The label of its `run.batch_requested`."""
    id: str
    """The provider's name for it."""


class UnitStarted(EventData):
    """Work on a unit (a question, a licence) began. The key is `unit/<unit>`."""

    type = "unit.started"
    unit: str
    phase: str | None = None
    """The kind of work, such as trial or judge. Phases are counted apart."""


class UnitFinished(EventData):
    """A unit ran to its end."""

    type = "unit.finished"
    unit: str
    result: Any
    """What the unit's function returned."""


class UnitDropped(EventData):
    """A unit ended with no data for the analysis."""

    type = "unit.dropped"
    unit: str
    cause: str
    """A short name that the attrition table counts: content_filter, refusal, or one of the study's."""
    detail: str
    """The cause in words."""
    evidence: int | None
    """The seq of the event that caused it."""
    reason: str | None = None
    """The operator's reason, if the unit was given up with `studyledger drop`."""
