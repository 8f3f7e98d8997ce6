"""The `data` of the events that all studies share: the log's own, a run's, and those of calls."""

from types import ModuleType
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, model_validator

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
    """The top-level keys of the plan that were given, and not left to their defaults."""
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
        "limit", "max_calls", "max_usd", "service", "quota", "set_aside", "truncated", "interrupt", "error"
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


class Attempt(EventData):
    """One attempt at a call. Its request and its outcome share their key and this number."""

    attempt: int = Field(ge=1)
    """The attempt's number, from 1."""
    reused: int | None = None
    """In a derived ledger, the seq of this attempt's outcome in the earlier ledger. Nothing was sent or paid
    for it again."""


class AttemptOutcome(Attempt):
    status: int | None
    """The HTTP status, or null if no reply came."""
    response: dict[str, Any] | None
    """The body, if it is an object that JSON holds exactly."""
    response_base64: str | None
    """The body's bytes, if it is anything else."""
    headers: dict[str, str]
    """The few headers of the reply that are kept."""
    latency_ms: float
    """Milliseconds from the request to its outcome."""
    simulated: bool
    """The reply came from the sandbox."""

    @model_validator(mode="after")
    def _has_one_body(self) -> Self:
        if (self.response is not None) + (self.response_base64 is not None) > (self.status is not None):
            raise ValueError("a reply has one body, and there is none without a reply")
        return self


class Continuation(Record):
    key: str
    """An earlier call of the same unit."""
    field: str
    """The list of the request that goes on from that call's."""


class ModelRequested(Attempt):
    """An attempt at a model call. It is on disk before the request leaves."""

    type = "model.requested"
    ceiling_usd: float | None
    """The most that this attempt can cost. Null if the price is not known."""
    api: str = "anthropic"
    """The wire format."""
    model: str | None = None
    """The model that was asked. If this is absent, the request names it."""
    api_version: str | None
    """The version header, for an API that has one."""
    request: dict[str, Any]
    """The body as it was sent, apart from what `texts` and `continues` leave out."""
    texts: bool = False
    """Whether the request's strings hold references `⟦<id>:<start>:<length>⟧` to slices of stored texts."""
    continues: Continuation | None = None
    """The earlier call whose turns come before those of this request."""
    batch: bool = False
    """It goes into a batch, without any `stream` fields, and can cost half of its ceiling."""


class ModelOutcome(AttemptOutcome):
    cost_usd: float | None
    """Null if it is not known: there is no price, or the provider may have billed a reply that never came."""
    request_id: str | None
    """The provider's id for the request."""
    model: str | None
    """The model that answered."""
    stop_reason: str | None
    """Why the model stopped, in Anthropic's words, such as end_turn or max_tokens."""
    input_tokens: int | None
    """Tokens read, apart from cached ones."""
    output_tokens: int | None
    """Tokens written, with any thinking."""
    cache_write_tokens: int | None
    """Tokens written to the prompt cache."""
    cache_read_tokens: int | None
    """Tokens read from the prompt cache."""
    reasoning_tokens: int | None = None
    """The part of the output that was thinking, if the provider says."""
    batch: bool = False
    """The call was part of a batch, at half the price."""


class ModelResponded(ModelOutcome):
    """The model replied."""

    type = "model.responded"
    text: str | None = None
    """The reply without its thinking. Null if the line has no room for it beside the body."""
    truncated: bool | None = None
    """The reply was cut short, or its stop reason is not known to mean that it is whole."""
    cut_as_planned: bool = False
    """The token limit cut the reply, and the study needs only its beginning. No warning counts it."""
    fits_schema: bool | None = None
    """Whether the reply fits the schema. Null if no schema was given, or if the reply calls tools."""


class ModelBlocked(ModelOutcome):
    """The content filter blocked the reply, or the model refused. The call is never retried."""

    type = "model.blocked"
    cause: Literal["content_filter", "refusal"]


class ModelFailed(ModelOutcome):
    """The attempt gave no usable reply."""

    type = "model.failed"
    error: str
    transient: bool
    """Whether the failure may pass, so that the call is worth another attempt."""


class ModelInterrupted(Attempt):
    """The process died before this attempt had an outcome."""

    type = "model.interrupted"


class ModelSkipped(EventData):
    """A call was not started, because another of its group had been blocked."""

    type = "model.skipped"


class HttpRequested(Attempt):
    """An attempt at a request to another service. It is on disk before the request leaves."""

    type = "http.requested"
    address: str
    """Scheme, host and port, and any prefix of the path that the plan sets."""
    method: str
    path: str
    request: Any
    """The JSON body, or null."""


class HttpResponded(AttemptOutcome):
    """The service replied, with any status."""

    type = "http.responded"


class HttpFailed(Attempt):
    """No reply came."""

    type = "http.failed"
    error: str
    sent: bool
    """False if no connection was made, so that the request cannot have arrived."""
    latency_ms: float


class HttpInterrupted(Attempt):
    """The process died before this attempt had an outcome."""

    type = "http.interrupted"


class WorkStarted(Attempt):
    """`run.once` is about to begin its work. This is on disk first."""

    type = "work.started"
    given: Any
    """What the study says that the work depends on."""


class WorkDone(Attempt):
    """The work returned."""

    type = "work.done"
    result: Any
    """What it returned."""


class WorkFailed(Attempt):
    """The work raised an error, which paused the run."""

    type = "work.failed"
    error: str


class WorkInterrupted(Attempt):
    """The process died during the work. It is not begun again."""

    type = "work.interrupted"
