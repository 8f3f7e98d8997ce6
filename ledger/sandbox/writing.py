"""From what a simulated model says to a reply: cut at the limits, counted, and given logprobs."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from pydantic import BaseModel

from ...schemas.messages import Logprob, ToolCall
from .dialects.dialect import RequestSettings, Written
from .examples import example_of
from .replies import Said, SimulatedCall, SimulatedReply, generic_reply, likely_replies

_CHARACTERS_PER_TOKEN = 4
_TOKEN = re.compile(r"\s*\w+|\s*\S|\s+")


def generic(call: SimulatedCall) -> Said:
    """Calls one tool after each turn of the user's, and then answers."""
    if call.tools and call.messages[-1]["role"] != "tool":
        tool = call.random.choice(call.tools)
        return ToolCall(tool["name"], example_of(tool["parameters"], call.random))
    if call.schema is not None:
        return json.dumps(example_of(call.schema, call.random), ensure_ascii=False)
    return generic_reply(call)


def empty_reply(call: SimulatedCall, id: str) -> Written:
    return Written(id, call.model, "", (), "end_turn", _tokens(call.prompt), 0)


def write(said: Said, call: SimulatedCall, wanted: RequestSettings, id: str) -> Written:
    reply, given = empty_reply(call, id), cast("Any", [said] if isinstance(said, ToolCall) else said)
    if isinstance(given, list | tuple) and given and isinstance(given[0], ToolCall):
        calls = [replace(c, id=c.id or f"call_{id}_{n}") for n, c in enumerate(cast("list[ToolCall]", given))]
        length = sum(_tokens(c.name + json.dumps(c.arguments)) for c in calls)
        if wanted.max_tokens and length > wanted.max_tokens:
            return replace(reply, ending="max_tokens", output_tokens=wanted.max_tokens)
        return replace(reply, tool_calls=calls, ending="tool_use", output_tokens=length)
    whole = _as_text(said)
    text = whole[: min((whole.index(stop) for stop in wanted.stop if stop in whole), default=None)]
    kept = text[: wanted.max_tokens and wanted.max_tokens * _CHARACTERS_PER_TOKEN]
    return replace(
        reply,
        text=kept,
        ending="max_tokens" if kept != text else "stop_sequence" if text != whole else "end_turn",
        output_tokens=_tokens(kept),
        logprobs=None if wanted.alternatives is None else _logprobs(kept, said, call, wanted.alternatives),
    )


def _as_text(said: Any) -> str:
    if isinstance(said, str | SimulatedReply):
        return said if isinstance(said, str) else said.text
    return said.model_dump_json() if isinstance(said, BaseModel) else json.dumps(said, ensure_ascii=False)


def _tokens(text: str) -> int:
    return math.ceil(len(text) / _CHARACTERS_PER_TOKEN)


def _logprobs(text: str, said: Said, call: SimulatedCall, alternatives: int) -> list[Logprob]:
    """The first token has rivals, and each later one is certain."""
    if not text:
        return []
    chances = dict(said.first_token) if isinstance(said, SimulatedReply) else _some_chances(text, call)
    begun = [token for token in chances if token and text.startswith(token)]
    first = max(begun, key=len) if begun else _TOKEN.findall(text)[0]
    ranked = sorted((token for token in chances if chances[token] > 0), key=chances.__getitem__, reverse=True)
    top = {token: math.log(chances[token]) for token in ranked[:alternatives]}
    later = [Logprob(t, 0.0, {t: 0.0} if alternatives else {}) for t in _TOKEN.findall(text[len(first) :])]
    return [Logprob(first, math.log(chances.get(first) or 1e-9), top), *later]


def _some_chances(text: str, call: SimulatedCall) -> Mapping[str, float]:
    rivals = (_TOKEN.findall(str(reply))[0] for reply in likely_replies(call.prompt)[:20])
    weights = {token: call.random.random() for token in rivals} | {_TOKEN.findall(text)[0]: 1.0}
    return {token: weight / math.fsum(weights.values()) for token, weight in weights.items()}
