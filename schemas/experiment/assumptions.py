"""What the sandbox and `power` assume of an outcome before there are data."""

from typing import NamedTuple

from ..errors import InputError
from .checks import field_schema
from .declaration import Condition, Declaration
from .outcomes import Spreads


class Assumed(NamedTuple):
    low: float
    high: float
    item_sd: float
    effect_sd: float
    noise_sd: float


def assumed(plan: Declaration, name: str) -> Assumed:
    """The range of an outcome, made up if the plan has none, and its spreads."""
    outcome, given = plan.outcomes[name], plan.spreads.get(name, Spreads())
    is_flag = (
        bool(outcome.field) and field_schema(plan.reply_schema, outcome.field or "").get("type") == "boolean"
    )
    lengths = (60, 240) if outcome.count == "characters" else (10, 40)
    low, high = outcome.extremes or (lengths if outcome.kind == "length" else (0, 1 if is_flag else 10))
    binary = is_flag or outcome.kind == "match" or len(set((outcome.options or {}).values())) == 2
    shares = (0.15, 0.1, 0.45 if binary else 0.2)
    spreads = zip((given.item_sd, given.effect_sd, given.noise_sd), shares, strict=True)
    return Assumed(low, high, *(share * (high - low) if sd is None else sd for sd, share in spreads))


def planted_means(plan: Declaration, name: str) -> list[tuple[Condition, float]]:
    """The means of the conditions, as near the middle of the range as the planted contrasts allow."""
    low, high, *_ = assumed(plan, name)
    conditions, middle = plan.conditions(), (low + high) / 2
    planted = {h: size for h, size in plan.sandbox.effects.items() if plan.hypotheses[h].outcome == name}
    if not planted:
        return [(condition, middle) for condition in conditions]
    import numpy as np

    weights = np.array([[plan.weight(plan.hypotheses[h], each) for each in conditions] for h in planted])
    shifts = np.linalg.lstsq(weights, list(planted.values()))[0]
    if not np.allclose(weights @ shifts, list(planted.values())):
        raise InputError(f"sandbox.effects: the effects for {' and '.join(planted)} contradict each other.")
    if np.abs(shifts).max() > (high - low) / 2 * (1 + 1e-9):
        raise InputError(
            f"sandbox.effects: {' and '.join(planted)} would take {name} outside its simulated range of "
            f"{low:g} to {high:g}. Plant a smaller effect."
        )
    return list(zip(conditions, (middle + shifts).tolist(), strict=True))
