"""What a study has spent, and what the attempts in flight could still cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..models.prices import BATCH_SHARE


@dataclass
class Spend:
    calls: int = 0
    free: int = 0
    """Failed attempts that are known to have cost nothing. The cap on calls does not count them."""
    retries: int = 0
    input_tokens: int = 0
    """With those that were read from the cache or written to it."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    """What the replies are known to have cost."""
    unknown_usd: float = 0.0
    """The most that attempts can have cost whose bill is not known."""
    unpriced: set[tuple[str | None, int]] = field(default_factory=set[tuple[str | None, int]])
    """Attempts with neither a ceiling nor a known cost, as a recorded call can be."""
    in_flight: dict[tuple[str | None, int], float] = field(
        default_factory=dict[tuple[str | None, int], float]
    )
    """The ceiling of each attempt that has no outcome yet, by key and number."""
    in_flight_usd: float = 0.0

    def cap_in_the_way(self, request: Mapping[str, Any], operations: Mapping[str, Any]) -> str | None:
        """The cap that one more attempt could break, if all those in flight cost the most they can."""
        if self.calls - self.free >= operations["max_calls"]:
            return "max_calls"
        committed = self.usd + self.unknown_usd + self.in_flight_usd
        return "max_usd" if committed + ceiling_of(request) > operations["max_usd"] + 1e-9 else None


def ceiling_of(request: Mapping[str, Any]) -> float:
    return (request["ceiling_usd"] or 0.0) * (BATCH_SHARE if request.get("batch") else 1)
