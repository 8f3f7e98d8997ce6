"""What a simulated model is asked, and what the generic stand-in says when no study answers for it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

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


Respond = Callable[[SimulatedCall], str | None]
"""Gives the reply, or None to leave it to the generic stand-in. It may raise `Blocked`."""


def generic_reply(call: SimulatedCall) -> str:
    wording, random = call.prompt.lower(), call.random
    if "yes or no" in wording:
        return random.choice(("Yes", "No"))
    if scale := re.search(r"\b(\d{1,9}) (?:to|and) (\d{1,9})\b", wording):
        return str(random.randint(*sorted(map(int, scale.groups()))))
    if re.search(r"\b(?:number|integer|how many|how much|estimate)\b", wording):
        return str(random.randint(1, 100))
    return random.choice(_REMARKS)
