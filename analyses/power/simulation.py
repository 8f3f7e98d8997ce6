"""The power analysis of whichever study a plan file is for."""

from collections.abc import Sequence
from pathlib import Path

from ...ledger.study.plans import read_plan
from ...schemas.contagion.plan import ContagionPlan
from ...schemas.errors import InputError
from ...schemas.peer_review.plan import PeerReviewPlan
from ..results import Result


def simulate_plan(
    path: Path,
    *,
    studies: int = 1000,
    seed: int = 0,
    sizes: Sequence[int] = (),
    effects: Sequence[float] = (),
    scenarios: Sequence[str] = (),
) -> Result:
    """Sizes, effects and scenarios that are left empty take the study's defaults."""
    _, plan = read_plan(path)
    if isinstance(plan, PeerReviewPlan):
        from . import peer_review

        return peer_review.power(
            plan, studies=studies, seed=seed, sizes=sizes, effects=effects, scenarios=scenarios
        )
    if not isinstance(plan, ContagionPlan):
        raise InputError(f"{path}: power simulates the contagion and peer-review studies, not {plan.study}")
    if scenarios:
        raise InputError(f"{path} is a contagion plan, and --scenario is for peer review. Use --effect.")
    from . import contagion

    return contagion.power(plan, studies=studies, seed=seed, sizes=tuple(sizes), effects=tuple(effects))
