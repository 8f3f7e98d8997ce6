"""What a plan can cost at worst, and the caps that follow from it."""

import math

from ...schemas.plan import Plan
from ..models.prices import dollars
from ..steps.state import State


def worst_case_usd(plan: Plan, ceiling_usd: float = 0.0) -> float:
    """The planned calls, each with the longest prompt and reply, at the dearest model's price.

    `ceiling_usd` is what the rehearsal found for a call. It counts if the prompts are longer than planned.
    """
    size = plan.size()
    planned = (dollars(model, size.prompt_tokens, model.max_tokens) for model in plan.called_models())
    return size.calls * max(ceiling_usd, *planned)


def with_caps(plan: Plan, state: State, ceiling_usd: float = 0.0) -> Plan:
    """Fill in unset caps: as they stand in the ledger, or else with half as much again as is planned."""
    caps = state.plan.get("operations") or {
        "max_calls": math.ceil(1.5 * plan.size().calls),
        "max_usd": math.ceil(150 * worst_case_usd(plan, ceiling_usd)) / 100,
    }
    unset = {name: caps[name] for name in ("max_calls", "max_usd") if getattr(plan.operations, name) is None}
    return plan.model_copy(update={"operations": plan.operations.model_copy(update=unset)})
