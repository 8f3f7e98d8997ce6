"""Which units the operator may drop: those with a call that fails for a reason of its own.

Otherwise an outage, or a wrong key, would be a licence to remove whichever units one likes.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from ...schemas.events import UNIT
from ..log.format import Event
from ..models.failures import failure_of
from .state import MIXED_SOURCES

SET_ASIDE = "set_aside"
"""The cause of a drop by the operator."""


@dataclass
class _Call:
    model: str
    first_request: int
    failures: int = 0
    runs: set[int] = field(default_factory=set[int])
    """The runs in which it failed."""
    last_failure: Event | None = None
    was_rejected: bool = False


class OwnFailures:
    """Sees a ledger's events in order. Only those failures count that the request itself can cause."""

    def __init__(self) -> None:
        self._open = defaultdict[object, dict[str | None, _Call]](dict)
        """The calls that have no reply yet, by unit and key."""
        self._answered: dict[str, int] = {}
        """For each model, the first request of the latest call that it has answered."""
        self._run = 0

    def see(self, event: Event) -> None:
        type, key, data = event.type, event.key, event.data
        if type == "run.started":
            self._run = event.seq
        elif type == "model.requested":
            model = str(data.get("model") or data["request"].get("model"))
            self._open[data.get(UNIT)].setdefault(key, _Call(model, event.seq))
        elif type in ("model.responded", "model.blocked"):
            calls = self._open[data.get(UNIT)]
            if call := calls.pop(key, None):
                self._answered[call.model] = max(call.first_request, self._answered.get(call.model, 0))
            if not calls:
                del self._open[data.get(UNIT)]
        elif type == "model.failed" and (call := self._open[data.get(UNIT)].get(key)):
            failure = failure_of(data)
            if failure.own_fault and data["error"] != MIXED_SOURCES:
                call.failures, call.last_failure = call.failures + 1, event
                call.was_rejected |= not failure.transient
                call.runs.add(self._run)

    def evidence(self, unit: str) -> Event:
        """The failure that allows this unit to be dropped. Raises ValueError with the reason if none does."""
        objection = "none of its calls was rejected, or kept timing out or making the server fail"
        for call in self._open.get(unit, {}).values():
            if call.last_failure is None or not (call.was_rejected or call.failures > 1):
                continue
            if call.model not in self._answered:
                objection = f"{call.model} has answered no call at all, so the fault is not this unit's"
            elif self._could_be_an_outage(unit, call):
                objection = "its failures could be an outage, which one more run would show"
            else:
                return call.last_failure
        raise ValueError(objection)

    def _could_be_an_outage(self, unit: str, call: _Call) -> bool:
        """Other units failed in the same run, and no call that began later was answered."""
        if call.was_rejected or len(call.runs) > 1 or self._answered[call.model] > call.first_request:
            return False
        others = (other for name, calls in self._open.items() if name != unit for other in calls.values())
        return any(other.failures and not other.was_rejected for other in others)
