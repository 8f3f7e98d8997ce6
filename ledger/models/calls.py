"""One model call, as pure functions: the request that it sends, and what a logged outcome means."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from ...schemas.models import Model
from ..log.format import Event
from ..log.values import write_exact
from .outcomes import model_outcome, model_requested, read_outcome, reply_text
from .received import Received, Silence

Prompt = str | Sequence[Mapping[str, Any]]
"""Text, or a list of messages."""


@dataclass(frozen=True)
class Reply:
    text: str
    stop_reason: str | None
    seq: int
    truncated: bool


@dataclass(frozen=True)
class ModelCall:
    model: Model
    intent: dict[str, Any]
    """The data of `model.requested`, less the attempt's number. Its `request` is the whole body."""

    def outcome(
        self, result: Received | Silence, latency_ms: float, keys: Iterable[str] = ()
    ) -> tuple[str, dict[str, Any]]:
        """The type and data of an attempt's outcome, less the attempt's number."""
        return model_outcome(result, latency_ms, self.model, keys)

    def read(self, outcome: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """The type and fields that follow from a logged status and body. The audit derives them again."""
        return read_outcome(outcome, self.model)

    def reply(self, responded: Event) -> Reply:
        stop_reason = responded.data["stop_reason"]
        return Reply(reply_text(responded.data), stop_reason, responded.seq, stop_reason == "max_tokens")


def wire_versions(models: Iterable[Model]) -> dict[str, int]:
    """The version of each wire format that a new ledger for these models is registered with."""
    return {"anthropic": 1}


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
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    request: dict[str, Any] = {"model": model.name, "max_tokens": model.max_tokens, "messages": messages}
    if system is not None:
        request["system"] = system
    if model.temperature is not None:
        request["temperature"] = model.temperature
    return ModelCall(model, model_requested(orjson.loads(write_exact(request)), model.api_version, model))
