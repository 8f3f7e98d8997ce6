"""The `data` of the events of a call: to a model, to another service, or to the work of `run.once`."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from .events import EventData, Record


class Attempt(EventData):
    """One attempt at a call. Its request and its outcome share their key and this number."""

    attempt: int = Field(ge=1)
    """The attempt's number, from 1."""
    reused: int | None = None
    """In a derived ledger, the seq of this attempt's outcome in the earlier ledger. Nothing was sent or paid
    for it again. If that ledger was derived too and had not come to this step, it is the seq in the ledger
    before it."""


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
