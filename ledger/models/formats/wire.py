"""What a wire format is: a few facts and pure functions. What a version sends and reads never changes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ....schemas.errors import InputError
from ....schemas.messages import Json, Logprob
from .. import prices
from ..failures import Problem, problem_in
from ..loose import as_object, label, objects
from ..prices import Usage

if TYPE_CHECKING:
    from ....schemas.models import Model

COMPLETE = ("end_turn", "stop_sequence", "tool_use")
"""The stop reasons of a whole reply. Any other, also an unknown one, means that it was cut short."""
BLOCKS = ("content_filter", "refusal")
_STOP_REASONS = {
    **dict.fromkeys(("stop", "completed", "eos", "eos_token"), "end_turn"),
    **dict.fromkeys(("tool_calls", "function_call"), "tool_use"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "max_tokens"),
    **dict.fromkeys(
        (
            *("content_filtered", "guardrail_intervened", "safety", "recitation", "blocklist", "spii"),
            *("prohibited_content", "escalation", "model_armor", "image_safety", "image_recitation"),
            "image_prohibited_content",
        ),
        "content_filter",
    ),
}


@dataclass(slots=True)
class Ask:
    """What a study asks, in the style of Anthropic's API."""

    messages: list[Json]
    system: str | list[Json] | None = None
    schema: Json | None = None
    tools: list[Json] = field(default_factory=list[Json])
    stream: bool = False


@dataclass(slots=True)
class Answer:
    """What a body says, in the words of Anthropic's API."""

    is_reply: bool
    model: str | None
    stop_reason: str | None
    usage: Usage
    blocks: list[Json]
    """Its content: blocks of type `text` and `tool_use`."""
    native: list[Json] | None = None
    """What the vendor wants back in the next request, signatures included, if that is not `blocks`."""
    logprobs: list[Logprob] | None = None


@dataclass(frozen=True)
class WireFormat:
    name: str
    version: int
    address: str
    """The vendor's, as its own SDK takes it."""
    address_variable: str
    key_variables: tuple[str, ...]
    """The first that is set holds the vendor's key."""
    key_headers: Callable[[str], dict[str, str]]
    path: Callable[[str, bool], str]
    """What follows the address, given the model's name and whether the reply is streamed."""
    conversation: str
    """The field of a request that holds the list of turns."""
    reserved: tuple[str, ...]
    """The fields that `extra` may not hold, because the plan or the study decides them."""
    objections: Callable[["Model"], Iterable[str]]
    """A sentence for each setting that this format lacks, or that is out of its range."""
    request: Callable[["Model", Ask], Json]
    read: Callable[[Json], Answer]
    """Never raises."""
    join_stream: Callable[[Iterable[Json]], tuple[Json, bool]]
    """The ordinary body that a stream's events add up to, and whether the stream reached its end."""
    prefix: str = ""
    """What an address in the SDK's style adds to the root of a server."""
    headers: Callable[["Model"], dict[str, str]] = lambda model: {}
    """Those that are no secret."""
    reports_cuts: bool = True
    """False if some servers call a reply complete although the token limit cut it."""
    problem: Callable[[int, Any], Problem] = problem_in
    cost: Callable[["Model", Usage], float | None] = prices.cost
    ceiling: Callable[["Model", Json], float] = prices.ceiling
    plain: bool = False
    """True of the first release's format, which knew text alone and logged fewer fields."""


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def stop_reason(given: Any, blocks: Iterable[Json] = ()) -> str | None:
    """A vendor's stop reason in Anthropic's words. One that is not known stays as it is."""
    reason = label(given)
    reason = _STOP_REASONS.get((reason or "").lower(), reason)
    return "tool_use" if reason == "end_turn" and any(b["type"] == "tool_use" for b in blocks) else reason


def text_block(text: Any) -> list[Json]:
    return [{"type": "text", "text": text}] if isinstance(text, str) and text else []


def tool_block(id: Any, name: Any, arguments: Json | None) -> Json:
    return {"type": "tool_use", "id": label(id) or "", "name": label(name) or "", "input": arguments}


def logprob(chosen: Json, others: Any, field: str = "logprob", missing: float | None = None) -> list[Logprob]:
    """The token as a list of one, or of none if it cannot be read."""

    def read(entry: Json) -> list[tuple[str, float]]:
        token, value = label(entry.get("token")), entry.get(field, missing)
        is_number = type(value) is float or (type(value) is int and abs(value) < 2**63)
        return [(token, float(value))] if token is not None and is_number else []

    # Two tokens can have the same text. The likelier one comes first, and is kept.
    top: dict[str, float] = {}
    for token, value in (pair for other in objects(others) for pair in read(other)):
        top.setdefault(token, value)
    return [Logprob(token, value, top) for token, value in read(chosen)]


def native_turn(message: Mapping[str, Any], api: str) -> list[Json] | None:
    """The vendor's own form of an earlier reply, if it came through this api."""
    native = as_object(message.get("native"))
    return native["items"] if native.get("api") == api else None


def lacking(model: "Model", *settings: str) -> list[str]:
    """An objection to each of these settings that the model states."""
    given = [name for name in settings if (value := getattr(model, name)) is not None and value is not False]
    return [f"it has no setting `{name}`" for name in given if getattr(model, name) != ()]


def data_url(source: Json) -> str:
    """The `source` of an image or a document as a URL."""
    if source["type"] == "url":
        return source["url"]
    if source["type"] != "base64":
        raise InputError(f"Only the api anthropic takes a source of type {source['type']!r}.")
    return f"data:{source['media_type']};base64,{source['data']}"
