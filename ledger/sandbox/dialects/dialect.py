"""The server's side of a wire format: what a request asks for, and how a reply is written."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ....schemas.messages import Json, Logprob, ToolCall
from ...models.formats import WireFormat
from ..server import Request


@dataclass(frozen=True)
class RequestSettings:
    """The settings of a request."""

    model: str
    max_tokens: int | None
    stream: bool
    stop: Sequence[str]
    schema: Json | None
    tools: Sequence[Json]
    alternatives: int | None
    """How many other tokens to give with each logprob. None if no logprobs are wanted."""


@dataclass(frozen=True)
class Written:
    """A reply in no format yet."""

    id: str
    model: str
    text: str
    tool_calls: Sequence[ToolCall]
    ending: Literal["end_turn", "stop_sequence", "tool_use", "max_tokens", "refusal", "content_filter"]
    input_tokens: int
    output_tokens: int
    logprobs: Sequence[Logprob] | None = None


@dataclass(frozen=True)
class Dialect:
    wire: WireFormat
    path: str
    """A pattern for the end of the paths that it answers."""
    wanted: Callable[[Request, Json], RequestSettings]
    """Raises ValueError for a request that the vendor would reject."""
    reply: Callable[[Written], tuple[int, Json]]
    """The status and the body."""
    events: Callable[[Json], Iterable[Json]]
    """That body as a stream."""
    error: Callable[[int, str], Json]
    """The body for a status and a message."""
    request_id_header: str = "x-request-id"
    last_event: str = ""
    tool_result: Callable[[str], str] = str
    """What a tool gave, from the text that a request holds for it."""


def pieces(text: str) -> list[str]:
    """A text as a stream gives it."""
    return [text[start : start + 64] for start in range(0, len(text), 64)]
