"""Where a study stands, as a fold over its events. A run, `status` and the audit all keep one."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, cast

from ...schemas.events import UNIT
from ...schemas.wording import parts_of_key
from .batch_state import BATCH_EVENTS, BatchState, attempt_id
from .replies import Replies
from .spend import Spend, ceiling_of

MODEL_OUTCOMES = ("model.responded", "model.blocked", "model.failed", "model.interrupted")
HTTP_OUTCOMES = ("http.responded", "http.failed", "http.interrupted")
WORK_OUTCOMES = ("work.done", "work.failed", "work.interrupted")
REQUESTS = ("model.requested", "http.requested", "work.started")
UNIT_EVENTS = ("unit.started", "unit.finished", "unit.dropped")
MIXED_SOURCES = "a ledger is simulated or real for life, and this reply would mix the two"
# Not model.failed: a sandbox that answers a real run by mistake is turned away, and leaves the ledger real.
MARKS_THE_LEDGER = ("study.registered", "model.responded", "model.blocked", "http.responded")
IMPORTED = ".imported"
"""How the type of a study's event ends if it holds data that were gathered elsewhere."""
BATTERY = "battery"
"""The table that a battery's questions are frozen in."""


def marks_as_simulated(type: str, data: Mapping[str, Any]) -> bool:
    """Whether this event makes the whole ledger a simulated one."""
    return data.get("simulated") is True and (type in MARKS_THE_LEDGER or type.endswith(IMPORTED))


@dataclass
class State:
    registration: dict[str, Any] | None = None
    plan: dict[str, Any] = field(default_factory=dict[str, Any])
    """The registered plan with its amendments."""
    versions: dict[str, Any] = field(default_factory=dict[str, Any])
    study_sha256: str | None = None
    main: str | None = None
    files: dict[str, str] = field(default_factory=dict[str, str])
    """The SHA-256 of each file of the study, as amended."""
    packages: dict[str, str] = field(default_factory=dict[str, str])
    stored_files: set[str] = field(default_factory=set[str])
    items: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict[str, dict[str, dict[str, Any]]])
    """The frozen rows, by table and id."""
    questions: list[dict[str, Any]] | None = None
    stamped_seed: str = ""
    rehearsal: dict[str, Any] = field(default_factory=dict[str, Any])
    units: dict[str, str] = field(default_factory=dict[str, str])
    """Each unit that was started: started, finished or dropped."""
    phases: dict[str, str] = field(default_factory=dict[str, str])
    """The phase of each unit that has one."""
    parents: dict[str, str] = field(default_factory=dict[str, str])
    """For each unit inside another, that other."""
    outer_units: set[str] = field(default_factory=set[str])
    spend: Spend = field(default_factory=Spend)
    replies: Replies = field(default_factory=Replies)
    batches: BatchState = field(default_factory=BatchState)
    http_in_flight: set[tuple[str | None, int]] = field(default_factory=set[tuple[str | None, int]])
    work_in_flight: set[tuple[str | None, int]] = field(default_factory=set[tuple[str | None, int]])
    unit_of: dict[tuple[str, str | None], str] = field(default_factory=dict[tuple[str, str | None], str])
    """The unit of each attempt that has no outcome yet, by its kind (model, http or work) and key."""
    conflicts: int = 0
    """Replies of other services with the status 409."""
    reused: int = 0
    """Model calls whose outcome comes from an earlier ledger."""
    counts: Counter[str] = field(default_factory=Counter[str])
    """Events by type."""
    pause: dict[str, Any] | None = None
    """Why the last process left, if it said."""
    causes_of_pauses: set[str] = field(default_factory=set[str])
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
        if self.counts.get("study.finished"):
            return "finished"
        return "stopped" if self.counts.get("study.stopped") else "unfinished"

    @property
    def engine(self) -> int:
        return self.versions.get("engine", 1)

    @property
    def formats(self) -> dict[str, int]:
        """The version of each wire format."""
        return self.versions.get("formats", {"anthropic": 1})

    @property
    def seed(self) -> str:
        """Empty while it waits for the first timestamp."""
        return (self.registration or {})["seed"] or self.stamped_seed

    @property
    def derived(self) -> dict[str, Any] | None:
        return (self.registration or {}).get("derived")

    @property
    def units_ended(self) -> int:
        return self.counts["unit.finished"] + self.counts["unit.dropped"]

    def unfinished_attempts(self) -> list[tuple[str, str | None, int]]:
        """The kind (model, http or work), key and number of each attempt that has no outcome."""
        pending = {
            "model": self.spend.in_flight,
            "http": sorted(self.http_in_flight),
            "work": sorted(self.work_in_flight),
        }
        return [(kind, key, number) for kind, attempts in pending.items() for key, number in attempts]

    def mixes(self, type: str, outcome: Mapping[str, Any]) -> bool:
        """Whether a reply is simulated and the earlier ones of this type were real, or the reverse."""
        return outcome["simulated"] != self.from_sandbox.get(type, outcome["simulated"])

    def apply(self, type: str, key: str | None, data: Mapping[str, Any]) -> None:
        self.counts[type] += 1
        if marks_as_simulated(type, data):
            self.simulated = True
        if type == "model.requested":
            self._request(key, data)
            self._open("model", key, data)
        elif type in MODEL_OUTCOMES:
            self._settle(type, key, data)
            self.unit_of.pop(("model", key), None)
        elif type in UNIT_EVENTS:
            self._unit(type, data)
        elif type == "http.requested":
            self.http_in_flight.add((key, data["attempt"]))
            self._open("http", key, data)
        elif type in HTTP_OUTCOMES:
            self.http_in_flight.discard((key, data["attempt"]))
            self.unit_of.pop(("http", key), None)
            self.conflicts += data.get("status") == 409
        elif key is None:
            self._about_the_run(type, data)
        elif self.engine > 1:  # Before, a study could use these types for events of its own.
            self._material_or_work(type, key, data)
        if type in ("model.responded", "http.responded"):
            self.from_sandbox.setdefault(type, data["simulated"])

    def _open(self, kind: str, key: str | None, data: Mapping[str, Any]) -> None:
        if UNIT in data:
            self.unit_of[kind, key] = data[UNIT]

    def _unit(self, type: str, data: Mapping[str, Any]) -> None:
        name = data["unit"]
        self.units[name] = type[len("unit.") :]
        if data.get("phase"):
            self.phases[name] = sys.intern(data["phase"])
        if UNIT in data:
            self.parents[name] = data[UNIT]
            self.outer_units.add(data[UNIT])

    def _material_or_work(self, type: str, key: str, data: Mapping[str, Any]) -> None:
        if type == "row.frozen":
            self.items.setdefault(data["table"], {}).setdefault(data["id"], data["values"])
        elif type == "file.stored":
            self.stored_files.add(data["sha256"])
        elif type == "work.started":
            self.work_in_flight.add((key, data["attempt"]))
            self._open("work", key, data)
        elif type in WORK_OUTCOMES:
            self.work_in_flight.discard((key, data["attempt"]))
            self.unit_of.pop(("work", key), None)

    def _about_the_run(self, type: str, data: Mapping[str, Any]) -> None:
        if type == "study.registered" and self.registration is None:
            self.registration, self.plan, self.versions = dict(data), data["plan"], data["versions"]
            self._note_files(data)
        elif type == "battery.frozen" and self.questions is None:
            self.questions = data.get("questions") or list(self.items.get(BATTERY, {}).values())
            if data.get("sha256") and self.plan.get(BATTERY):
                self.plan = {**self.plan, BATTERY: {**self.plan[BATTERY], "sha256": data["sha256"]}}
        elif type == "study.amended":
            self.plan = amended(self.plan, data["changes"])
            self._note_files(data)
        elif type == "software.changed":
            self.versions = data["new"]
        elif type == "study.stamped":
            self.stamped_seed = self.stamped_seed or data["seed"] or ""
        elif type == "rehearsal.passed":
            self.rehearsal = dict(data)
        elif type in ("run.started", "run.paused"):
            self.pause = dict(data) if type == "run.paused" else None
            self.causes_of_pauses.update([self.pause["cause"]] if self.pause else ())
        elif type in BATCH_EVENTS:
            self.batches.apply(type, data)

    def _note_files(self, data: Mapping[str, Any]) -> None:
        self.study_sha256, self.main = data["study_sha256"], data.get("main")
        self.files, self.packages = data.get("files", {}), data.get("packages", {})

    def _request(self, key: str | None, data: Mapping[str, Any]) -> None:
        spend = self.spend
        if data.get("reused"):
            self.reused += 1
            spend.in_flight[key, data["attempt"]] = 0.0
            return
        spend.calls += 1
        spend.retries += data["attempt"] > 1
        if data["ceiling_usd"] is None:
            spend.unpriced.add((key, data["attempt"]))
        spend.in_flight[key, data["attempt"]] = ceiling = ceiling_of(data)
        spend.in_flight_usd += ceiling
        if data.get("batch"):
            self.batches.waiting[attempt_id(key, data["attempt"])] = None

    def _settle(self, type: str, key: str | None, data: Mapping[str, Any]) -> None:
        spend = self.spend
        ceiling = spend.in_flight.pop((key, data["attempt"]), 0.0)
        spend.in_flight_usd = spend.in_flight_usd - ceiling if spend.in_flight else 0.0
        if self.batches.waiting:
            self.batches.waiting.pop(attempt_id(key, data["attempt"]), None)
        if type == "model.responded":
            self.replies.add(data)
        spend.free += type == "model.failed" and data.get("cost_usd") == 0
        read, written = data.get("cache_read_tokens") or 0, data.get("cache_write_tokens") or 0
        spend.input_tokens += (data.get("input_tokens") or 0) + read + written
        spend.cache_read_tokens += read
        spend.cache_write_tokens += written
        spend.output_tokens += data.get("output_tokens") or 0
        if data.get("model"):
            self.answered_by.add(data["model"])
        if (cost := data.get("cost_usd")) is None:
            spend.unknown_usd += ceiling
        else:
            spend.usd += cost
            spend.unpriced.discard((key, data["attempt"]))


def amended(plan: dict[str, Any], changes: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The plan after these changes. Raises ValueError if one does not start from the plan's value."""
    plan = deepcopy(plan)
    for change in changes:
        *tables, name = parts_of_key(change["key"])
        table = reduce(
            lambda table, inner: table[int(inner) if isinstance(table, list) else inner],
            tables,
            cast("Any", plan),
        )
        # A plan that an earlier release stored lacks the keys that have been added since.
        if table.get(name, change["old"]) != change["old"]:
            raise ValueError(f"{change['key']} was not {change['old']}")
        table[name] = change["new"]
    return plan
