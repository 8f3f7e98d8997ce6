"""Registering a plan with all that its study reads, and holding every later run to it."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError
from ...schemas.events import ENGINE
from ...schemas.plan import Plan, Source
from ..log.writer import Ledger
from ..models.calls import wire_versions
from ..steps.differences import Difference, differences
from ..steps.history import read_history
from ..steps.labels import labelled
from ..steps.state import BATTERY, State
from ..study.code import StudyCode
from ..study.discovery import packages_of
from ..study.files import file_data, fingerprints
from ..study.materials import Materials
from ..study.plans import plan_values, read_plan, stored_plan
from .caps import with_caps
from .setup import Setup

Entry = tuple[str, dict[str, Any], str | None]
"""The type, data and key of an event to append."""

DERIVE = "To change them on the record, and keep what was paid for: run NEW --from THIS --reason TEXT."


def has_size(plan: Plan, planned: dict[str, Any]) -> bool:
    size = plan.size()
    return (size.unit, size.units, size.calls) == (planned["unit"], planned["units"], planned["calls"])


def choose_seed(plan: Plan, simulated: bool, earlier: State | None = None) -> str:
    if plan.seed is not None and not (plan.may_fix_seed or simulated):
        raise InputError(f"Only a sandbox run of {plan.study} may fix `seed`. Remove it from the plan.")
    if earlier and plan.seed is not None and str(plan.seed) != earlier.seed:
        raise InputError(
            f"A derived ledger keeps the earlier one's seed, so the plan cannot set {plan.seed}."
        )
    return earlier.seed if earlier else secrets.token_hex(16) if plan.seed is None else str(plan.seed)


def registration(
    setup: Setup,
    seed: str | None,
    *,
    simulated: bool,
    source: Source = "run",
    derived: dict[str, Any] | None = None,
    formats: dict[str, int] | None = None,
) -> Entry:
    plan = plan_values(setup.plan)
    if setup.plan.battery:  # The fingerprint stands in `battery.frozen`, where it can be withheld.
        plan[BATTERY]["sha256"] = None
    data = {
        "plan": plan,
        "versions": _versions(setup, formats or wire_versions(setup.plan.called_models())),
        "planned": setup.plan.size().model_dump(),
        "seed": seed,
        "simulated": simulated,
        "source": source,
        **_about_files(setup.code),
        "stated": list(setup.stated),
        "derived": derived,
    }
    return "study.registered", data, None


def stored_files(code: StudyCode | None, state: State) -> Iterator[Entry]:
    """The study's files that the ledger lacks."""
    held = set(state.stored_files)
    for name, fingerprint in fingerprints(code.files).items() if code and code.folder else ():
        if code and fingerprint not in held:
            held.add(fingerprint)
            yield "file.stored", labelled(file_data(code.files[name])), f"file/{fingerprint}"


def frozen_rows(setup: Setup, state: State) -> Iterator[Entry]:
    """The rows that the ledger lacks: all at first, and the rest if a crash cut the registration short."""
    for table, rows in setup.materials.tables.items():
        held = state.items.get(table, {})
        for id, values in () if table == BATTERY and state.questions is not None else rows.items():
            if id not in held:
                yield "row.frozen", labelled({"table": table, "id": id, "values": values}), f"{table}/{id}"
    if setup.plan.battery and state.questions is None:
        yield "battery.frozen", labelled({"sha256": setup.plan.battery.sha256}), None


def software_change(setup: Setup, state: State) -> list[Entry]:
    versions = _versions(setup, state.formats)
    if versions["protocol"] != state.versions["protocol"]:
        raise InputError(
            f"The ledger was registered with version {state.versions['protocol']} of this protocol."
        )
    return (
        []
        if versions == state.versions
        else [("software.changed", {"old": state.versions, "new": versions}, None)]
    )


def operational_changes(setup: Setup, state: State) -> list[Difference]:
    """How a resume's plan differs from the registered one, or a refusal if it may not."""
    registered = plan_values(stored_plan(setup.study.plan, state.plan))
    changed = [
        change
        for change in differences(registered, plan_values(setup.plan))
        if not (change.key == f"{BATTERY}.sha256" and change.old is None)  # The registration was cut short.
    ]
    if fixed := [change for change in changed if not setup.plan.is_operational(change.key)]:
        raise InputError(f"{listing(fixed)}\nDesign and analysis values never change in a ledger. {DERIVE}")
    if not has_size(setup.plan, (state.registration or {})["planned"]):
        raise InputError(f"The study's size() differs from the registered one, which never changes. {DERIVE}")
    return changed


def amendment(reason: str, changes: Sequence[Difference], files: Mapping[str, Any]) -> Entry:
    return "study.amended", {"reason": reason, "changes": [c._asdict() for c in changes], **files}, None


def files_after(code: StudyCode | None, state: State, changed: bool) -> dict[str, Any]:
    """The fields of an amendment that say which files hold from then on."""
    if changed:
        return _about_files(code)
    return {
        "study_sha256": state.study_sha256,
        "main": state.main,
        "files": state.files,
        "packages": state.packages,
    }


def register_import(ledger: Ledger, plan_path: Path) -> Plan:
    """Register the plan that imported data are analysed under, or hold it to the registered one."""
    study, plan = read_plan(plan_path)
    state = read_history(Path(ledger.path)).state
    plan = with_caps(plan.model_copy(update={"seed": None}), state)
    if state.stage == "unregistered" and not state.spend.calls:
        setup = Setup(study, plan, Materials({}))
        ledger.append(*registration(setup, choose_seed(plan, False), simulated=False, source="import"))
    elif state.stage != "imported":
        raise InputError(
            f"{ledger.path} holds a run. Import into a new ledger, so that the two are not mixed."
        )
    elif state.plan["study"] != study.name:
        raise InputError(f"{ledger.path} holds another study. Import into a new ledger.")
    else:
        changed = differences(plan_values(stored_plan(study.plan, state.plan)), plan_values(plan))
        if fixed := [change for change in changed if not plan.is_operational(change.key)]:
            raise InputError(f"{listing(fixed)}\nUse the registered plan, or import into a new ledger.")
    return plan


def listing(changes: Sequence[Difference]) -> str:
    lines = ["\n  {}: registered {}, now {}".format(change.key, *change.sides()) for change in changes]
    return f"The plan differs from the registered one:{''.join(lines)}"


def _about_files(code: StudyCode | None) -> dict[str, Any]:
    if code is None or code.folder is None:
        return {"study_sha256": code.sha256 if code else None, "main": None, "files": {}, "packages": {}}
    return {
        "study_sha256": code.sha256,
        "main": code.main,
        "files": fingerprints(code.files),
        "packages": {} if code.is_draft else packages_of(code.files, code.main, code.folder),
    }


def _versions(setup: Setup, formats: dict[str, int]) -> dict[str, Any]:
    return {
        "protocol": setup.study.version,
        "studyledger": version("studyledger"),
        "anthropic": version("anthropic"),
        "engine": ENGINE,
        "formats": formats,
    }
