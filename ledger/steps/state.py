"""Where a study stands, as a fold over its events. A run, `status` and the audit all keep one."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any

MODEL_OUTCOMES = ("model.responded", "model.blocked", "model.failed", "model.interrupted")
HTTP_OUTCOMES = ("http.responded", "http.failed", "http.interrupted")
OTHER_WORLD = "a ledger is simulated or real for life, and this reply would mix the two"
# Not model.failed: a sandbox that answers a real run by mistake is turned away, and leaves the ledger real.
MARKS_THE_LEDGER = (
    "study.registered",
    "model.responded",
    "model.blocked",
    "http.responded",
    "review.imported",
)
UNIT_EVENTS = ("unit.started", "unit.finished", "unit.dropped")


@dataclass
class Spend:
    calls: int = 0
    retries: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    """What the replies are known to have cost."""
    unknown_usd: float = 0.0
    """The most that attempts can have cost whose bill is not known."""
    unpriced: int = 0
    """Attempts at a model with no known price."""
    in_flight: dict[tuple[str | None, int], float] = field(
        default_factory=dict[tuple[str | None, int], float]
    )
    """The ceiling of each attempt that has no outcome yet, by key and number."""

    def cap_in_the_way(self, ceiling_usd: float, operations: Mapping[str, Any]) -> str | None:
        """The cap that one more attempt could break, if all those in flight cost the most they can."""
        if self.calls >= operations["max_calls"]:
            return "max_calls"
        committed = self.usd + self.unknown_usd + sum(self.in_flight.values())
        return "max_usd" if committed + ceiling_usd > operations["max_usd"] + 1e-9 else None


@dataclass
class State:
    registration: dict[str, Any] | None = None
    plan: dict[str, Any] = field(default_factory=dict[str, Any])
    """The registered plan with its amendments."""
    versions: dict[str, Any] = field(default_factory=dict[str, Any])
    study_sha256: str | None = None
    questions: list[dict[str, Any]] | None = None
    units: dict[str, str] = field(default_factory=dict[str, str])
    """Each unit that was started: started, finished or dropped."""
    spend: Spend = field(default_factory=Spend)
    http_in_flight: set[tuple[str | None, int]] = field(default_factory=set[tuple[str | None, int]])
    counts: Counter[str] = field(default_factory=Counter[str])
    """Events by type."""
    pause: dict[str, Any] | None = None
    """Why the last process left, if it said."""
    answered_by: set[str] = field(default_factory=set[str])
    simulated: bool = False
    from_sandbox: dict[str, bool] = field(default_factory=dict[str, bool])
    """Whether the first `model.responded`, and the first `http.responded`, came from the sandbox."""

    @property
    def stage(self) -> str:
        """One of: unregistered, imported, finished, stopped, unfinished."""
        if self.registration is None:
            return "unregistered"
        if self.registration["source"] == "import":
            return "imported"
        return next((end for end in ("finished", "stopped") if self.counts[f"study.{end}"]), "unfinished")

    @property
    def units_ended(self) -> int:
        return self.counts["unit.finished"] + self.counts["unit.dropped"]

    def mixes(self, type: str, outcome: Mapping[str, Any]) -> bool:
        """Whether a reply is simulated and the earlier ones of this type were real, or the reverse."""
        return outcome["simulated"] != self.from_sandbox.get(type, outcome["simulated"])

    def apply(self, type: str, key: str | None, data: Mapping[str, Any]) -> None:
        self.counts[type] += 1
        if data.get("simulated") is True and type in MARKS_THE_LEDGER:
            self.simulated = True
        if type == "model.requested":
            self._request(key, data)
        elif type in MODEL_OUTCOMES:
            self._settle(key, data)
        elif type == "http.requested":
            self.http_in_flight.add((key, data["attempt"]))
        elif type in HTTP_OUTCOMES:
            self.http_in_flight.discard((key, data["attempt"]))
        elif type in UNIT_EVENTS:
            self.units[data["unit"]] = type.removeprefix("unit.")
        elif type == "study.registered" and self.registration is None:
            self.registration, self.plan = dict(data), data["plan"]
            self.versions, self.study_sha256 = data["versions"], data["study_sha256"]
        elif type == "battery.frozen" and self.questions is None:
            self.questions = data["questions"]
        elif type == "study.amended":
            self.plan, self.study_sha256 = amended(self.plan, data["changes"]), data["study_sha256"]
        elif type == "software.changed":
            self.versions = data["new"]
        elif type in ("run.started", "run.paused"):
            self.pause = dict(data) if type == "run.paused" else None
        if type in ("model.responded", "http.responded"):
            self.from_sandbox.setdefault(type, data["simulated"])

    def _request(self, key: str | None, data: Mapping[str, Any]) -> None:
        spend = self.spend
        spend.calls += 1
        spend.retries += data["attempt"] > 1
        spend.unpriced += data["ceiling_usd"] is None
        spend.in_flight[key, data["attempt"]] = data["ceiling_usd"] or 0.0

    def _settle(self, key: str | None, data: Mapping[str, Any]) -> None:
        spend = self.spend
        ceiling = spend.in_flight.pop((key, data["attempt"]), 0.0)
        spend.input_tokens += data.get("input_tokens") or 0
        spend.output_tokens += data.get("output_tokens") or 0
        if data.get("model"):
            self.answered_by.add(data["model"])
        if (cost := data.get("cost_usd")) is None:
            spend.unknown_usd += ceiling
        else:
            spend.usd += cost


def amended(plan: dict[str, Any], changes: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The plan after these changes. Raises ValueError if one does not start from the plan's value."""
    plan = deepcopy(plan)
    for change in changes:
        *tables, name = change["key"].split(".")
        table = reduce(getitem, tables, plan)
        if table[name] != change["old"]:
            raise ValueError(f"{change['key']} was not {change['old']}")
        table[name] = change["new"]
    return plan
