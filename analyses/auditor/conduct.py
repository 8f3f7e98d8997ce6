"""The rules of order and conduct that executing the study again cannot see."""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Any

from pydantic import ValidationError

from ...ledger.log.format import Event
from ...ledger.models.outcomes import is_pinned_model
from ...ledger.runner.registration import has_size
from ...ledger.steps.batch_state import BATCH_EVENTS
from ...ledger.steps.differences import differences
from ...ledger.steps.history import EVENTS_OF_ENGINE_1, FAMILIES, MATERIALS, History, is_about_the_run
from ...ledger.steps.own_failures import SET_ASIDE, OwnFailures
from ...ledger.steps.state import IMPORTED, amended
from ...ledger.study.code import StudyCode
from ...ledger.study.definition import Study, find_study
from ...ledger.study.plans import plan_values, stored_plan
from ...schemas.catalog import EVENTS, first_mistake
from ...schemas.errors import InputError
from ...schemas.events import ENGINE, Versions
from ...schemas.plan import Plan
from ...schemas.wording import counted
from .findings import Deviation, violation
from .lines import Schemas
from .materials import material_problem

_BETWEEN_RUNS = ("model.interrupted", "http.interrupted", "work.interrupted")
_AFTER_THE_END = ("study.amended", "software.changed", "file.stored", "study.stamped")


class Conduct:
    """Sees each valid event in order, just before `state` does."""

    def __init__(self, history: History, code: StudyCode | None, stubs: Container[int]) -> None:
        self.study: Study | None = None
        self.plan: Plan | None = None
        """As registered, if the study is at hand and the plan is valid."""
        self._history, self._state, self._file = history, history.state, code
        self._schemas_of_engine_1, self._schemas = EVENTS_OF_ENGINE_1, EVENTS
        self._stubs = stubs
        self._running = False
        self._failures = OwnFailures()
        self._asked: dict[str | None, object] = {}
        self._imported: set[str] = set()
        self._early: list[int] = []
        self._broken: defaultdict[tuple[str, str], list[int]] = defaultdict(list)

    def violations(self) -> Iterator[Deviation]:
        for (kind, text), seqs in self._broken.items():
            yield violation(
                kind, seqs, text + (f" This holds for {counted(len(seqs), 'event')}." if seqs[1:] else "")
            )

    def schemas(self) -> Schemas:
        """Those of the engine's types, and of the types that the study declares."""
        return self._schemas if self._state.engine > 1 else self._schemas_of_engine_1

    def admits(self, event: Event) -> bool:
        """Check an event. False if it must not change the state."""
        type, state = event.type, self._state
        if type not in self.schemas() or type.startswith("ledger."):
            return True
        if type.startswith("model."):
            self._check_model(event)
        self._failures.see(event)
        if state.registration is None:
            return self._before_registration(event)
        if (
            type in ("study.registered", "battery.frozen", "study.finished", "study.stopped")
            and state.counts[type]
        ):
            return self._break("repeated_event", event, f"There is a second {type}.")
        stage = state.stage
        if (stage == "imported") != type.endswith(IMPORTED):
            return self._break("mixed_sources", event, "Imported data and the events of a run are mixed.")
        if (event.key is None) != (is_about_the_run(type) and type not in MATERIALS) and type in EVENTS:
            return self._break("unaccounted_event", event, f"A {type} has a key that does not fit its type.")
        if stage in ("finished", "stopped") and type not in _AFTER_THE_END:
            self._break("after_the_end", event, f"The log goes on after the study was {stage}.")
        elif type == "unit.dropped" and event.data.get("reason") is not None:
            self._check_drop(event)
        elif type in ("text.stored", "study.stamped") or (type in BATCH_EVENTS and self._running):
            pass
        elif type in _BETWEEN_RUNS or is_about_the_run(type):
            self._running = type == "run.started"
        elif not self._running and stage != "imported":
            self._break("outside_a_run", event, "A step was logged while no run was under way.")
        return self._check(event)

    def _before_registration(self, event: Event) -> bool:
        if event.type == "study.registered":
            if self._early:
                self._broken[
                    "spending_before_plan", "The study was under way before its plan was registered."
                ] = self._early
            return self._register(event)
        self._early.append(event.seq)
        if is_about_the_run(event.type) or FAMILIES.get(event.type) == "unit.":
            return self._break("no_plan", event, "A study was under way with no plan registered.")
        return True

    def _register(self, event: Event) -> bool:
        data = event.data
        name = data["plan"].get("study")
        try:
            self.study = find_study(
                name, self._file.study if self._file else None, data["versions"]["protocol"]
            )
        except InputError:
            if self._file:
                raise
            if data["study_sha256"] is None:
                self._break("unknown_protocol", event, f"This version has no built-in study {name!r}.")
        try:
            plan = self._read_plan(data["plan"])
        except ValueError as error:
            return self._break("invalid_plan", event, f"The registered plan is not valid: {error}.")
        if self.study is None:
            return True
        if data["versions"]["protocol"] != self.study.version:
            self._break(
                "unknown_protocol",
                event,
                f"This is version {self.study.version} of the protocol, not the registered one.",
            )
        if self._file is None and data["study_sha256"] is not None:
            self._break("study_file", event, "A built-in study is registered with the fingerprint of a file.")
        if data["versions"].get("engine", 1) not in range(1, ENGINE + 1):
            self._break("unknown_protocol", event, "A later release of studyledger wrote this ledger.")
        own = {model.type: model for model in self.study.events}
        self._schemas_of_engine_1, self._schemas = own | EVENTS_OF_ENGINE_1, own | EVENTS
        if not has_size(plan, data["planned"]):
            self._break("mismatch", event, "The planned size is not that of the plan.")
        if plan.seed is not None and (
            data["seed"] != str(plan.seed) or not (plan.may_fix_seed or data["simulated"])
        ):
            self._break("chosen_seed", event, "The seed of the draws is not the one that the plan allows.")
        self.plan = plan
        return True

    def _read_plan(self, values: dict[str, object]) -> Plan:
        """With no study at hand, only the part that all plans share can be read."""
        try:
            plan = stored_plan(
                self.study.plan if self.study else Plan, self._shared(values), partly=not self.study
            )
        except ValidationError as error:
            raise ValueError(first_mistake(error)) from None
        if plan.operations.max_calls is None or plan.operations.max_usd is None:
            raise ValueError("it has no caps")
        return plan

    def _shared(self, values: dict[str, object]) -> dict[str, object]:
        """A study that is not at hand may have given the shared keys other types, apart from these."""
        return values if self.study else {name: values.get(name) for name in ("study", "seed", "operations")}

    def _check(self, event: Event) -> bool:
        state, data = self._state, event.data
        has_no_fingerprint = event.seq in self._stubs and event.type in ("file.stored", "battery.frozen")
        if not has_no_fingerprint and (found := material_problem(event, self._history, self.plan)):
            self._break(found[0], event, found[1])
        match event.type:
            case "unit.started" if (data.get("phase") is None) != (state.engine == 1):
                self._break("mismatch", event, "A unit's phase is not logged as this engine logs it.")
            case "run.started":
                if not state.counts["rehearsal.passed"]:
                    self._break("no_rehearsal", event, "The run started before a rehearsal had passed.")
                unbatched = len(state.spend.in_flight) > len(state.batches.waiting)
                if unbatched or state.http_in_flight or state.work_in_flight:
                    self._break(
                        "missing_event", event, "An attempt before this resume has no outcome and no mark."
                    )
            case "run.paused" | "study.stopped" if data["units_ended"] != state.units_ended:
                text = f"{event.type} counts {data['units_ended']} ended units, not {state.units_ended}."
                self._break("missing_event", event, text)
            case "software.changed" if data["old"] != state.versions or not _keeps_formats(data):
                return self._break(
                    "mismatch", event, "A change of software does not follow from the versions in use."
                )
            case type if type.endswith(IMPORTED):
                if event.key is None or event.key in self._imported:
                    return self._break("repeated_event", event, "An imported row has no key of its own.")
                self._imported.add(event.key)
            case "study.amended":
                return self._check_amendment(event)
            case _ if data.get("reused") is not None and event.type in FAMILIES and not state.derived:
                self._break(
                    "mismatch", event, "An outcome is said to be reused, and the ledger is not derived."
                )
            case "model.requested" if not data.get("reused"):
                if cap := state.spend.cap_in_the_way(data, state.plan["operations"]):
                    self._break("cap_exceeded", event, f"A call was made past the cap {cap}.")
            case "model.responded" | "http.responded":
                if state.mixes(event.type, data):
                    self._break("mixed_worlds", event, "Simulated and real replies are mixed.")
            case _:
                pass
        return True

    def _check_amendment(self, event: Event) -> bool:
        try:
            old, new = self._state.plan, amended(self._state.plan, event.data["changes"])
            plans = self._read_plan(old), self._read_plan(new)
        except (LookupError, TypeError, ValueError, AttributeError):
            return self._break("amendment", event, "An amendment does not lead from the plan to a valid one.")
        if self.study:  # With the keys that were added since the plan was stored.
            old, new = map(plan_values, plans)
        elif old.keys() != new.keys():
            return self._break("amendment", event, "An amendment adds a key to the plan.")
        for change in differences(old, new):
            if self.study and not plans[0].is_operational(change.key):
                return self._break(
                    "amendment", event, f"An amendment changes {change.key}, which may never change."
                )
        return True

    def _check_drop(self, event: Event) -> None:
        """The operator's drop, which is logged between runs."""
        unit = event.data["unit"]
        try:
            if (event.data["cause"], event.data["evidence"]) != (
                SET_ASIDE,
                self._failures.evidence(unit).seq,
            ):
                raise ValueError("it does not cite its failure")
        except ValueError as error:
            if event.data["evidence"] in self._stubs:  # The audit says that it could not check the stubs.
                return
            self._break("unjustified_drop", event, f"The operator dropped {unit}, but {error}.")

    def _check_model(self, event: Event) -> None:
        if event.type == "model.requested":
            self._asked[event.key] = event.data.get("model") or event.data["request"].get("model")
            return
        asked, answered = self._asked.pop(event.key, None), event.data.get("model")
        pinned = self._state.registration and asked and answered and event.type != "model.failed"
        if pinned and not is_pinned_model(str(asked), str(answered)):
            self._break("wrong_model", event, f"{answered} answered where {asked} was pinned.")

    def _break(self, kind: str, event: Event, text: str) -> bool:
        self._broken[kind, text].append(event.seq)
        return False


def _keeps_formats(change: dict[str, Any]) -> bool:
    """A ledger keeps the protocol and the wire formats that it was registered with."""
    old, new = Versions.model_validate(change["old"]), Versions.model_validate(change["new"])
    return (old.protocol, old.formats) == (new.protocol, new.formats) and old.engine <= new.engine <= ENGINE
