"""Which units the operator may drop: those with a call that fails for a reason of its own.

Otherwise an outage, or a wrong key, would be a licence to remove whichever units one likes.
"""

from collections import defaultdict
from dataclasses import dataclass

from ...schemas.events import UNIT
from ..log.format import Event
from ..models.failures import failure_of
from .state import MIXED_SOURCES

SET_ASIDE = "set_aside"
"""The cause of a drop by the operator."""


@dataclass
class _Call:
    model: object
    failures: int = 0
    proof: Event | None = None
    """The failure that shows the call itself to be the cause: a rejection, or a fault that came again."""


class OwnFailures:
    """Sees a ledger's events in order."""

    def __init__(self) -> None:
        self._open = defaultdict[object, dict[str | None, _Call]](dict)
        """The calls that have no reply yet, by unit and key."""
        self._answering: set[object] = set()

    def see(self, event: Event) -> None:
        type, key, data = event.type, event.key, event.data
        if type == "model.requested":
            model = str(data.get("model") or data["request"].get("model"))
            self._open[data.get(UNIT)].setdefault(key, _Call(model))
        elif type in ("model.responded", "model.blocked"):
            calls = self._open[data.get(UNIT)]
            if call := calls.pop(key, None):
                self._answering.add(call.model)
            if not calls:
                del self._open[data.get(UNIT)]
        elif type == "model.failed" and (call := self._open[data.get(UNIT)].get(key)):
            failure = failure_of(data)
            if failure.own_fault and data["error"] != MIXED_SOURCES:
                call.failures += 1
                if call.failures > 1 or not failure.transient:
                    call.proof = event

    def evidence(self, unit: str) -> Event:
        """The failure that allows this unit to be dropped. Raises ValueError with the reason if none does."""
        calls = [call for call in self._open.get(unit, {}).values() if call.proof]
        if not calls:
            raise ValueError("none of its calls was rejected, or kept timing out or making the server fail")
        for call in calls:
            if call.proof and call.model in self._answering:
                return call.proof
        raise ValueError(f"{calls[0].model} has answered no call at all, so the fault is not this unit's")
