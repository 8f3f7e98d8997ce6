"""One model call, as pure functions: the request that it sends, and what a logged outcome means."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import orjson

from ...schemas.errors import InputError
from ...schemas.messages import Json, Logprob, ToolCall
from ...schemas.models import Model
from ..log.format import Event
from ..log.values import as_stored
from .checks import check_settings, with_extra
from .conversation import Prompt as Prompt
from .conversation import messages_of, tools_of
from .formats import LATEST, WireFormat, wire_format
from .formats.wire import Answer, Ask
from .loose import as_object, parsed_object
from .outcomes import (
    is_truncated,
    model_outcome,
    model_requested,
    read_answer,
    read_outcome,
    text_in,
    value_in,
)
from .received import Received, Silence, as_text, body_of
from .reply_schema import ReplySchema, reply_schema

STREAMED_ABOVE = 4096
"""A reply of more tokens can take minutes, in which a silent connection is easily given up."""


@dataclass(frozen=True)
class Reply:
    text: str
    """Without the model's thinking."""
    stop_reason: str | None
    """For every vendor: end_turn, stop_sequence, tool_use or max_tokens. Any other is the vendor's own."""
    seq: int
    truncated: bool
    """The reply was cut short, or ended for a reason that is not known to mean that it is whole."""
    value: Any
    """The reply as the schema reads it. None if it does not fit, or if there is no schema."""
    logprobs: list[Logprob] | None
    _answer: Answer = field(repr=False)
    _outcome: Mapping[str, Any] = field(repr=False, compare=False)
    _api: str = field(repr=False)

    @cached_property
    def tool_calls(self) -> list[ToolCall]:
        return [
            ToolCall(
                block.get("name", ""), parsed_object(json.dumps(block.get("input"))), block.get("id", "")
            )
            for block in self._answer.blocks
            if block.get("type") == "tool_use"
        ]

    @cached_property
    def message(self) -> Json:
        """The reply as a message, to carry the conversation on."""
        answer = self._answer
        message: Json = {"role": "assistant", "content": answer.blocks}
        if answer.native is not None:
            message["native"] = {"api": self._api, "items": answer.native, "content": answer.blocks}
        return _made_exact(message)

    @cached_property
    def raw(self) -> Json:
        """The provider's whole body. It is a copy, which a study may change freely."""
        body = as_object(body_of(self._outcome))
        return body if self._outcome.get("response") is None else orjson.loads(orjson.dumps(body))


@dataclass(slots=True)
class ModelCall:
    model: Model
    intent: dict[str, Any]
    """The data of `model.requested`, less the attempt's number. Its `request` is the whole body."""
    wire: WireFormat
    streams: bool = False
    schema: ReplySchema | None = None
    may_be_cut: bool = False
    """The study needs only the beginning of the reply."""

    @property
    def path(self) -> str:
        """What follows the model's address."""
        return self.wire.path(self.model.name, self.streams)

    @property
    def headers(self) -> dict[str, str]:
        """Those that are no secret."""
        return self.wire.headers(self.model)

    @property
    def batch_request(self) -> Json:
        """The body as a batch takes it, which is never streamed."""
        request = self.intent["request"]
        return {name: request[name] for name in request if name not in ("stream", "stream_options")}

    def outcome(
        self, result: Received | Silence, latency_ms: float, keys: Iterable[str] = (), batch: bool = False
    ) -> tuple[str, dict[str, Any]]:
        """The type and data of an attempt's outcome, less the attempt's number. A stream is put together."""
        type, data = model_outcome(result, latency_ms, self.model, keys, self.wire, self.schema, batch)
        return type, self._marked(data)

    def read(self, outcome: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """The type and fields that follow from a logged status and body. The audit derives them again."""
        type, reading = read_outcome(outcome, self.model, self.wire, self.schema)
        return type, self._marked(reading)

    def _marked(self, data: dict[str, Any]) -> dict[str, Any]:
        """Only the token limit is planned. A reply that ends early for another reason is still a fault."""
        if self.may_be_cut and data.get("truncated") and data["stop_reason"] == "max_tokens":
            data["cut_as_planned"] = True
        return data

    def reply(self, responded: Event) -> Reply:
        answer = read_answer(body_of(responded.data), self.model, self.wire)
        return Reply(
            text=text_in(answer),
            stop_reason=answer.stop_reason,
            seq=responded.seq,
            truncated=is_truncated(answer),
            value=value_in(answer, self.schema)[1],
            logprobs=answer.logprobs,
            _answer=answer,
            _outcome=responded.data,
            _api=self.wire.name,
        )


def wire_versions(models: Iterable[Model]) -> dict[str, int]:
    """The version of each wire format that a new ledger for these models is registered with."""
    return {api: LATEST[api].version for api in sorted({model.api for model in models})}


def build_call(
    model: Model,
    versions: Mapping[str, int],
    prompt: Prompt,
    *,
    system: str | None = None,
    schema: Any = None,
    tools: Any = None,
) -> ModelCall:
    """`versions` are those of the ledger's wire formats."""
    wire = wire_format(model.api, versions.get(model.api))
    given = as_stored({"prompt": prompt, "system": system}, name="")
    fit = None if schema is None else reply_schema(schema)
    if wire.plain:
        if fit or tools:
            raise InputError("This ledger was registered before `schema` and `tools` existed. Use a new one.")
        messages = messages_of(prompt) if isinstance(prompt, str) else given["prompt"]
        request = wire.request(model, ask := Ask(messages, given["system"]))
    else:
        check_settings(model)
        streams = model.max_tokens > STREAMED_ABOVE if model.stream is None else model.stream
        try:
            messages = [_current(message) for message in messages_of(given["prompt"])]
            if not given["system"] and messages[0].get("role") == "system":
                given["system"] = messages.pop(0)["content"]
            offered = tools_of(tools) if tools else []
            ask = Ask(messages, given["system"] or None, fit and fit.json, offered, streams)
            request = as_stored(with_extra(wire.request(model, ask), model), name="")
        except (KeyError, TypeError, AttributeError) as error:
            lack = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"A message of the prompt is not well formed: {lack}.") from error
    api_version = wire.headers(model).get("anthropic-version")
    return ModelCall(
        model, model_requested(request, api_version, model, wire, model.name), wire, ask.stream, fit
    )


def _current(message: Json) -> Json:
    """A study may edit the content of a reply's message. The vendor's own form of it is then out of date."""
    if "native" in message and message["native"]["content"] != message["content"]:
        return {name: value for name, value in message.items() if name != "native"}
    return message


def _made_exact(value: Any) -> Any:
    """A copy that can be logged and sent: a lone surrogate becomes U+FFFD, and NaN null."""
    text = as_text(json.dumps(value, ensure_ascii=False))
    return json.loads(text, parse_constant=lambda name: None)
