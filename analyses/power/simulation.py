"""The power analysis of whichever study a plan file is for."""

from collections.abc import Sequence
from contextlib import ExitStack
from inspect import signature
from pathlib import Path
from typing import Any

from ...ledger.log.reader import StrPath
from ...ledger.runner.setup import set_up
from ...ledger.steps.signals import explain
from ...ledger.study.code import StudySource, active, open_study
from ...ledger.study.plans import read_plan
from ...schemas.errors import CheckFailed, InputError, StudyLedgerError
from ..analysis import examine
from ..results import Result

_OPTIONS = {
    "sizes": "--size",
    "effects": "--effect",
    "scenarios": "--scenario",
    "repeats": "--repeats",
    "pilot": "--pilot",
}


def simulate_plan(
    path: StrPath,
    *,
    studies: int = 1000,
    seed: int = 0,
    sizes: Sequence[int] = (),
    effects: Sequence[float] = (),
    scenarios: Sequence[str] = (),
    repeats: Sequence[int] = (),
    pilot: StrPath | None = None,
    study: StudySource = None,
) -> Result:
    """Call the study's `power(plan, *, studies, seed, …)` with the options that were given.

    Those that are left empty take the study's defaults. One that its `power` does not take is refused.
    A pilot is audited, and passed as an `Examination`, with its tables in `.db` and its plan in `.plan`.
    """
    file = open_study(None, study)
    definition, plan = read_plan(Path(path), file)
    power = definition.function("power")
    if power is None:
        raise InputError(
            f"The study {definition.name!r} has no simulation. Give its Study one, as in "
            "power=power_of(one_study, effects=[0.5]). The guide's page on power has an example."
        )
    options: dict[str, Any] = {
        "sizes": sizes,
        "effects": effects,
        "scenarios": scenarios,
        "repeats": repeats,
        "pilot": pilot,
    }
    given = {name: value for name, value in options.items() if value}
    taken = [name for name in _OPTIONS if name in signature(power).parameters]
    if refused := [name for name in given if name not in taken]:
        raise InputError(
            f"The study {definition.name!r} has no use for {_OPTIONS[refused[0]]}. "
            f"It takes {', '.join(_OPTIONS[name] for name in taken) or 'only --studies and --seed'}."
        )
    if not plan.battery:  # A battery's size is in the plan, so its file need not exist yet.
        plan = set_up(path, file).plan
    try:
        with ExitStack() as stack:
            if pilot:
                given["pilot"] = found = stack.enter_context(examine(pilot, study=file))
                if not found.audit.ok:
                    raise CheckFailed(f"{pilot} cannot serve as a pilot. {found.audit.summary}")
            with active(file):
                result = power(plan, studies=studies, seed=seed, **given)
    except Exception as error:
        if file and not isinstance(error, StudyLedgerError):
            raise InputError(f"The simulation in {study} raised {explain(error)}") from error
        raise
    if not isinstance(result, Result):
        raise InputError(f"`power` in {study} must return a Result, such as `power_of` gives.")
    return result.model_copy(update={"simulated": True})
