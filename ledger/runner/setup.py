"""What a run works with: its study, plan and rows, from the caller's files or from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...schemas.catalog import first_mistake
from ...schemas.errors import InputError
from ...schemas.plan import Plan
from ..log.reader import StrPath
from ..sandbox.server import Handler
from ..steps.state import State
from ..study.code import StudyCode, active
from ..study.definition import Study, find_study
from ..study.materials import Materials, read_materials, with_materials
from ..study.plans import check_plan, plan_values, read_values, stored_plan

_CAPS = ("max_calls", "max_usd")


@dataclass(frozen=True)
class Setup:
    study: Study
    plan: Plan
    materials: Materials
    code: StudyCode | None = None
    stated: Sequence[str] = ()
    """The top-level keys of the plan, and the caps, that were not left to their defaults."""
    given: Any = None
    """The values in the plan that the caller gave, if there was one."""

    def services(self, plan: Plan | None = None) -> Sequence[Handler]:
        return self.study.services(plan or self.plan, self.materials.questions, self.materials.tables)

    def run_from(self, code: StudyCode) -> "Setup":
        """The same study and plan, with the classes that another copy of the files defines."""
        with code.active():
            return replace(
                self, study=code.study, plan=stored_plan(code.study.plan, plan_values(self.plan)), code=code
            )


def set_up(
    given: StrPath | Plan | None,
    code: StudyCode | None,
    state: State | None = None,
    earlier: State | None = None,
) -> Setup:
    """The plan that was given, or else the one in `state`, or else that of an `earlier` ledger."""
    state = state or State()
    values, source, folder = _values(given, code, state, earlier)
    if not values.get("study"):
        raise InputError(
            "The ledger has no registered plan. Give one with --plan; `studyledger init` writes it."
        )
    study = find_study(values["study"], code.study if code else None, state.versions.get("protocol"))
    if state.registration and study.name != state.plan["study"]:
        raise InputError(
            f"The ledger is registered for the study {state.plan['study']!r}, not {study.name!r}."
        )
    own_folder = code.path.absolute().parent if code else folder
    stated = sorted(given.model_fields_set) if isinstance(given, Plan) else sorted(values)

    def folder_of(field: str) -> Path:
        """A file that the study's own default names lies beside the study."""
        return folder if given is not None and field in stated else own_folder

    with active(code):
        registered = _registered_plan(study, state) if state.registration else None
        if registered and given is None:
            return Setup(study, registered, read_materials(registered, folder_of, state), code)
        plan = check_plan(study, values, source, folder=folder, registered=registered)
        # A derived ledger reads its tables afresh, unless it has only the earlier ledger to go by.
        kept = earlier if earlier and given is None and (code is None or code.from_ledger) else None
        stated += [f"operations.{cap}" for cap in _CAPS if getattr(plan.operations, cap) is not None]
        materials = read_materials(
            plan, folder_of, state if registered else kept, earlier if given is None else None
        )
        plan = check_plan(study, plan_values(with_materials(plan, materials)), source, folder=folder)
    return Setup(study, plan, materials, code, stated, None if given is None else values)


def _values(
    given: StrPath | Plan | None, code: StudyCode | None, state: State, earlier: State | None
) -> tuple[dict[str, Any], str, Path]:
    if given is not None and not isinstance(given, Plan):
        return read_values(Path(given), code), str(given), Path(given).absolute().parent
    values = plan_values(given) if given else state.plan
    if earlier and not values:
        values = _stated_values(earlier) if code else earlier.plan
    if code and not values.get("study"):
        values = {**values, "study": code.study.name}
    return values, "The plan", Path.cwd()


def _stated_values(earlier: State) -> dict[str, Any]:
    """Where the earlier plan took a default, the changed study's default holds, and so do its caps."""
    registration = earlier.registration or {}
    if (stated := registration.get("stated")) is None:
        return earlier.plan
    values = {name: value for name, value in earlier.plan.items() if name in stated}
    if "operations" in values:
        first, last = registration["plan"]["operations"], values["operations"]
        computed = [cap for cap in _CAPS if f"operations.{cap}" not in stated and first[cap] == last[cap]]
        values["operations"] = {name: value for name, value in last.items() if name not in computed}
    return values


def _registered_plan(study: Study, state: State) -> Plan:
    try:
        return stored_plan(study.plan, state.plan)
    except ValidationError as error:
        raise InputError(
            f"The registered plan does not fit this study ({first_mistake(error)}). Restore the study, "
            "or register the change in a new ledger with `run NEW --from THIS --reason TEXT`."
        ) from None
