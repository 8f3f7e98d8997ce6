"""Registering a plan, and holding every later run to it."""

import secrets
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError
from ...schemas.events import Question
from ...schemas.plan import Plan, Source
from ..log.writer import Ledger
from ..steps.differences import Difference, differences
from ..steps.history import read_history
from ..steps.state import State
from ..study.definition import Study, StudyFile
from ..study.plans import read_plan
from .caps import with_caps

Entry = tuple[str, dict[str, Any]]
"""The type and data of an event to append."""


def is_operational(plan: type[Plan], key: str) -> bool:
    return any(key == allowed or key.startswith(f"{allowed}.") for allowed in plan.operational)


def has_size(plan: Plan, planned: dict[str, Any]) -> bool:
    size = plan.size()
    return (size.unit, size.units, size.calls) == (planned["unit"], planned["units"], planned["calls"])


def registration(
    study: Study, plan: Plan, *, simulated: bool, file: StudyFile | None = None, source: Source = "run"
) -> Entry:
    if plan.seed is not None and not (plan.may_fix_seed or simulated):
        raise InputError(f"Only a sandbox run of {study.name} may fix `seed`. Remove it from the plan.")
    for model in () if simulated or source == "import" else plan.called_models():
        model.check_prices()
    return "study.registered", {
        "plan": plan.model_dump(mode="json"),
        "versions": _versions(study),
        "planned": plan.size().model_dump(),
        "seed": secrets.token_hex(16) if plan.seed is None else str(plan.seed),
        "simulated": simulated,
        "source": source,
        "study_sha256": file.sha256 if file else None,
    }


def frozen_battery(questions: Sequence[Question]) -> list[Entry]:
    return [("battery.frozen", {"questions": [q.model_dump() for q in questions]})] if questions else []


def changes_on_resume(
    study: Study, plan: Plan, file: StudyFile | None, state: State, reason: str | None
) -> list[Entry]:
    """The events that put a resume's differences on the record, or a refusal."""
    entries: list[Entry] = []
    versions = _versions(study)
    if versions["protocol"] != state.versions["protocol"]:
        raise InputError(
            f"The ledger was registered with version {state.versions['protocol']} of this protocol."
        )
    if versions != state.versions:
        entries.append(("software.changed", {"old": state.versions, "new": versions}))
    changed, fingerprint = _plan_changes(study, plan, state), file.sha256 if file else None
    if fixed := [change for change in changed if not is_operational(study.plan, change.key)]:
        raise InputError(
            f"{_listing(fixed)}\nDesign and analysis values never change. Restore them, or use a new ledger."
        )
    if not has_size(plan, (state.registration or {})["planned"]):
        raise InputError("The study's size() differs from the registered one, which never changes.")
    if not changed and fingerprint == state.study_sha256:
        return entries
    if not (reason or "").strip():
        what = _listing(changed) if changed else "The study file differs from the registered one."
        raise InputError(f"{what}\nRestore it, or put the change on the record with --amend REASON.")
    amendment = {
        "reason": reason,
        "changes": [change._asdict() for change in changed],
        "study_sha256": fingerprint,
    }
    return [*entries, ("study.amended", amendment)]


def register_import(ledger: Ledger, plan_path: Path) -> Plan:
    """Register the plan that imported data are analysed under, or hold it to the registered one."""
    study, plan = read_plan(plan_path)
    state = read_history(Path(ledger.path)).state
    plan = with_caps(plan.model_copy(update={"seed": None}), state)
    if state.stage == "unregistered" and not state.spend.calls:
        ledger.append(*registration(study, plan, simulated=False, source="import"))
    elif state.stage != "imported":
        raise InputError(
            f"{ledger.path} holds a run. Import into a new ledger, so that the two are not mixed."
        )
    elif fixed := [c for c in _plan_changes(study, plan, state) if not is_operational(study.plan, c.key)]:
        raise InputError(f"{_listing(fixed)}\nUse the registered plan, or import into a new ledger.")
    return plan


def _plan_changes(study: Study, plan: Plan, state: State) -> list[Difference]:
    if state.plan["study"] != study.name:
        return [Difference("study", state.plan["study"], study.name)]
    registered = study.plan.model_validate(state.plan).model_dump(mode="json")
    given = study.plan.model_validate(plan.model_dump(mode="json")).model_dump(mode="json")
    return list(differences(registered, given))


def _listing(changes: Sequence[Difference]) -> str:
    lines = ["\n  {}: registered {}, now {}".format(change.key, *change.sides()) for change in changes]
    return f"The plan differs from the registered one:{''.join(lines)}"


def _versions(study: Study) -> dict[str, Any]:
    return {
        "protocol": study.version,
        "studyledger": version("studyledger"),
        "anthropic": version("anthropic"),
    }
