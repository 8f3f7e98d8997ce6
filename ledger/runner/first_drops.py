"""Pausing a real run whose first units are all lost in the same way, before the rest are lost too."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from ...schemas.wording import counted
from .journal import Journal

_ALIKE = 3


class FirstDrops:
    """Each run counts afresh, so a resume goes on. Once any unit has finished, nothing pauses the run."""

    def __init__(self, journal: Journal, causes: Collection[str], noun: str) -> None:
        self._journal, self._causes, self._noun = journal, causes, noun
        self._seen = Counter[str]()

    def see(self, drop: Mapping[str, Any]) -> None:
        """`drop` is the data of a `unit.dropped`."""
        cause = drop["cause"]
        if cause not in self._causes or self._journal.state.counts["unit.finished"]:
            return
        self._seen[cause] += 1
        if self._seen[cause] == _ALIKE:
            self._journal.halt(
                "drops",
                f"no {self._noun} has finished, and {counted(_ALIKE, self._noun)} were dropped as {cause} "
                f"({drop['detail']})",
            )
