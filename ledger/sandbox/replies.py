"""What a simulated model is asked, and what the generic stand-in says when no study answers for it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from ...schemas.messages import Json, ToolCall

_REMARKS = ("Yes, that seems right.", "No, I doubt it.", "It depends on the details.", "Probably, yes.")


@dataclass(frozen=True)
class SimulatedCall:
    prompt: str
    """The text of the system prompt and of all turns, joined by blank lines."""
    key: str
    """The step's key. Empty if the caller is not a study."""
    model: str
    random: Random
    """Seeded by the sandbox's seed, the key and the prompt."""
    plan: Any = None
    items: Any = None
    """The rows of each table of the plan, by the table's name and the row's id, with hidden columns."""
    messages: Sequence[Mapping[str, str]] = ()
    """The `role` (system, user, assistant or tool) and the text `content` of each turn, in any format."""
    schema: Json | None = None
    """The JSON Schema that the reply should fit."""
    tools: Sequence[Json] = ()
    """The `name` and the `parameters` of each tool on offer."""


@dataclass(frozen=True)
class SimulatedReply:
    """A text, with what its logprobs are to say."""

    text: str
    first_token: Mapping[str, float]
    """The probability of each token that the reply could have begun with."""


Said = str | SimulatedReply | ToolCall | Sequence[ToolCall] | Mapping[str, Any]
"""A text, calls of tools, or an object that is sent as JSON."""
Respond = Callable[[SimulatedCall], Said | None]
"""Gives the reply, or None to leave it to the generic stand-in. It may raise `Blocked`."""


def generic_reply(call: SimulatedCall) -> str:
    return str(call.random.choice(likely_replies(call.prompt)))


def likely_replies(prompt: str) -> Sequence[str | int]:
    wording = prompt.lower()
    if "yes or no" in wording:
        return ("Yes", "No")
    if scale := re.search(r"\b(\d{1,9}) (?:to|and) (\d{1,9})\b", wording):
        low, high = sorted(map(int, scale.groups()))
        return range(low, high + 1)
    if re.search(r"\b(?:number|integer|how many|how much|estimate)\b", wording):
        return range(1, 101)
    return _REMARKS
