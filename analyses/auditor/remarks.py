"""What is no deviation from the plan, but bears on how far a ledger's data can be trusted."""

from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

from ...ledger.log.format import Event
from ...ledger.models.loose import as_object
from ...ledger.models.received import SANDBOX_ID
from ...ledger.steps.state import State
from ...schemas.wording import counted, listed

_CLOCK_STEP = timedelta(minutes=5)
"""A clock may be set back this far without a remark."""


class Remarks:
    """Sees each admitted event in order."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._registered = self._earliest_allowed = self._earliest = ""
        self._early = self._from_sandbox = 0
        self._errors = Counter[str]()

    def see(self, event: Event) -> None:
        data = event.data
        if event.time < self._earliest_allowed:
            self._early, self._earliest = self._early + 1, min(self._earliest or event.time, event.time)
        if event.type == "model.responded":
            ids = f"{data['request_id']} {as_object(data['response']).get('id')}"
            self._from_sandbox += SANDBOX_ID in ids
        elif event.type == "model.failed":
            self._errors[f"HTTP {data['status']}" if data["status"] else "no reply"] += 1
        elif event.type == "study.registered":
            self._registered = self._earliest_allowed = event.time
            with suppress(ValueError, OverflowError):
                self._earliest_allowed = (datetime.fromisoformat(event.time) - _CLOCK_STEP).isoformat()

    def warnings(self) -> list[str]:
        """These stand before any result."""
        found: list[str] = []
        if self._early:
            found.append(
                f"WARNING: {counted(self._early, 'event')} dated before the registration of "
                f"{self._registered[:10]} came after it in the log, the earliest from {self._earliest[:16]}."
            )
        if self._from_sandbox and not self._state.simulated:
            found.append(
                f"WARNING: the ledger claims to be real, but {self._from_sandbox:,} of its replies carry the "
                "request ids of studyledger's sandbox, so they are probably simulated."
            )
        if incomplete := self._state.replies.warning():
            found.append(f"WARNING: {incomplete}")
        return found

    def notes(self) -> list[str]:
        if not self._errors:
            return []
        kinds = listed([f"{count:,} with {kind}" for kind, count in self._errors.most_common()])
        failed, retries = counted(self._errors.total(), "attempt"), self._state.spend.retries
        return [
            f"{failed} at a model call ended in an error ({kinds}), and {retries:,} attempts were retries."
        ]
