"""Counting the replies that hold less than a whole answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..models.formats import wire_format
from ..models.loose import as_object
from ..models.outcomes import text_in
from ..models.received import body_of


def is_cut(responded: Mapping[str, Any]) -> bool:
    """Whether the study got less of the reply than it needs."""
    cut = responded.get("truncated", responded.get("stop_reason") == "max_tokens")
    return cut and not responded.get("cut_as_planned")


@dataclass
class Replies:
    all: int = 0
    cut: int = 0
    empty: int = 0
    """They have no text and call no tool. One can be both cut and empty."""
    misfits: int = 0
    """They do not fit the schema that they were asked for. A cut reply never does."""

    def add(self, responded: Mapping[str, Any]) -> None:
        text = responded["text"] if "text" in responded else _text_of_old(responded)
        self.all += 1
        self.misfits += responded.get("fits_schema") is False
        self.cut += is_cut(responded)
        self.empty += text is not None and not text.strip() and responded.get("stop_reason") != "tool_use"

    def warning(self) -> str:
        """A sentence, or nothing if every reply is whole."""
        counts = {"cut short": self.cut, "empty": self.empty}
        parts = [f"{n:,} {'was' if n == 1 else 'were'} {what}" for what, n in counts.items() if n]
        parts += [f"{self.misfits:,} did not fit the schema"] if self.misfits else []
        return (
            f"Of {self.all:,} {'reply' if self.all == 1 else 'replies'}, {' and '.join(parts)}."
            if parts
            else ""
        )


def _text_of_old(responded: Mapping[str, Any]) -> str:
    """The first version of Anthropic's format logged no text beside the body."""
    return text_in(wire_format("anthropic", 1).read(as_object(body_of(responded))))
