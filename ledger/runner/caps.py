"""What a plan can cost at worst, and the caps that follow from it."""

import math

from ...schemas.plan import Plan
from ..models.outcomes import dollars
from ..steps.state import State


def worst_case_usd(plan: Plan) -> float:
    """The planned calls, each with the longest prompt and reply, at the dearest model's price."""
    size = plan.size()
    return size.calls * max(
        dollars(model, size.prompt_tokens, model.max_tokens) for model in plan.called_models()
    )


def with_caps(plan: Plan, state: State) -> Plan:
    """Fill in unset caps: as they stand in the ledger, or else with half as much again as is planned."""
    caps = state.plan.get("operations") or {
        "max_calls": math.ceil(1.5 * plan.size().calls),
        "max_usd": math.ceil(150 * worst_case_usd(plan)) / 100,
    }
    unset = {name: caps[name] for name in ("max_calls", "max_usd") if getattr(plan.operations, name) is None}
    return plan.model_copy(update={"operations": plan.operations.model_copy(update=unset)})
