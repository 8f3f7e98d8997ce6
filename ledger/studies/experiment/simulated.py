"""The sandbox's model for an experiment. Its replies have the contrasts that the plan plants.

Every random step is symmetric and stays within the outcome's range, and rounding is random too. So the
expected value of a condition is exactly its planted mean, though near a bound the spreads are smaller.
"""

import json
from collections.abc import Mapping, Sequence
from math import ceil, floor, sqrt
from random import Random
from typing import Any

from ....schemas.experiment.assumptions import assumed, planted_means
from ....schemas.experiment.checks import field_schema
from ....schemas.experiment.outcomes import Outcome
from ....schemas.experiment.plan import ExperimentPlan
from ....schemas.experiment.prompts import LETTERS, fill
from ... import SimulatedCall, SimulatedReply, example_of
from .design import Trial
from .scoring import Stimulus


def simulate(call: SimulatedCall) -> Any:
    plan: ExperimentPlan = call.plan
    name, _, step = call.key.rpartition("/")
    kind, _, which = step.partition("-")
    if kind not in ("reply", "judge"):
        return None
    trial = Trial.named(name, plan)
    shown = _shown(plan, trial, call)
    if kind == "judge":
        value = _value(plan, which, trial, call.random)
        return _statement(plan.outcomes[which], value, Stimulus(shown.row, {}), call.random)
    planted = {plan.hypotheses[hypothesis].outcome for hypothesis in plan.sandbox.effects}
    read_here = [
        (outcome, _value(plan, name, trial, call.random))
        for name, outcome in sorted(plan.outcomes.items(), key=lambda pair: pair[0] not in planted)
        if (outcome.reply or plan.replies_per_trial) == int(which) and not outcome.rubric
    ]
    if plan.reply_schema and int(which) == plan.replies_per_trial:
        return _object(plan, read_here, shown, call)
    return _text(read_here, shown, call.random)


def _shown(plan: ExperimentPlan, trial: Trial, call: SimulatedCall) -> Stimulus:
    """Like a real model, this one learns the order of the options from the prompt."""
    row: Mapping[str, Any] = call.items["items"][trial.item] if plan.items else {}
    texts = plan.texts(row, trial.condition, list(plan.options))
    left = sorted(((fill(text, texts), name) for name, text in plan.options.items()), reverse=True)
    options: dict[str, str] = {}
    for letter in LETTERS[: len(left)]:
        text, name = next((each for each in left if f"{letter}. {each[0]}" in call.prompt), left[0])
        left.remove((text, name))
        options[name] = text
    return Stimulus(row, options)


def _value(plan: ExperimentPlan, outcome: str, trial: Trial, random: Random) -> float:
    """The condition's mean, moved by the item, by the item's response to each level, and by noise."""
    low, high, item_sd, effect_sd, noise_sd = assumed(plan, outcome)
    value = next(mean for condition, mean in planted_means(plan, outcome) if condition == trial.condition)
    item = f"{plan.sandbox.seed}/{outcome}/{trial.item}"
    steps = [(Random(item), item_sd)]
    steps += [(Random(f"{item}/{f}/{level}"), effect_sd / sqrt(2)) for f, level in trial.condition.items()]
    # A plan's only item must show the planted effect itself, since the result is about that item.
    for source, sd in [*(steps if plan.item_count > 1 else []), (random, noise_sd)]:
        value += source.uniform(-1, 1) * max(0, min(sd * sqrt(3), value - low, high - value))
    return value


def _rounded(value: float, allowed: Sequence[float], random: Random) -> float:
    """One of the two nearest allowed values, with the odds that keep the mean."""
    below = max((each for each in allowed if each <= value), default=min(allowed))
    above = min((each for each in allowed if each >= value), default=max(allowed))
    return above if random.random() * (above - below) < value - below else below


def _whole(value: float, random: Random) -> int:
    return int(_rounded(value, (floor(value), ceil(value)), random))


def _answer(outcome: Outcome, value: float, shown: Stimulus, random: Random) -> str:
    if outcome.range:
        low, high = outcome.range
        whole = high - low >= 2 and low == int(low) and high == int(high)
        return str(_whole(value, random)) if whole else f"{value:.9f}"
    if outcome.options:
        level = _rounded(value, list(outcome.options.values()), random)
        chosen = random.choice([answer for answer, worth in outcome.options.items() if worth == level])
        return shown.letters[chosen] if set(outcome.options) == set(shown.options) else chosen
    right = outcome.option or next(iter(shown.right_answers(outcome)), "")
    others = [answer for answer in outcome.among or shown.options if answer != right]
    chosen = right if random.random() < value else random.choice(others or ["Something else"])
    return shown.letters.get(chosen, chosen)


def _statement(outcome: Outcome, value: float, shown: Stimulus, random: Random) -> str:
    return (f"{outcome.label.rstrip(': ')}: " if outcome.label else "") + _answer(
        outcome, value, shown, random
    )


def _text(read: Sequence[tuple[Outcome, float]], shown: Stimulus, random: Random) -> str | SimulatedReply:
    """Outcomes that read the same words cannot differ, so the first of them decides."""
    lines: dict[tuple[str | None, bool], str] = {}
    first_token: dict[str, float] = {}
    for outcome, value in read:
        if outcome.kind != "length":
            lines.setdefault((outcome.label, bool(outcome.range)), _statement(outcome, value, shown, random))
        if outcome.kind == "probability" and not first_token:
            answers = outcome.among or list(shown.options)
            shares = {a: value if a == outcome.option else (1 - value) / (len(answers) - 1) for a in answers}
            first_token = {shown.letters.get(answer, answer): share for answer, share in shares.items()}
    text = "\n".join(lines.values()) or "Simulated."
    for outcome, value in [each for each in read if each[0].kind == "length"][:1]:
        if any(other.kind == "match" and not other.label for other, _ in read) and len(lines) == 1:
            text = f"Answer: {text}"
        length = _whole(value, random)
        words = outcome.count != "characters"
        text += "\n" + ("word " * (length - len(text.split())) if words else "w" * (length - len(text) - 1))
    return SimulatedReply(text, first_token) if first_token else text


def _object(
    plan: ExperimentPlan, read: Sequence[tuple[Outcome, float]], shown: Stimulus, call: SimulatedCall
) -> dict[str, Any]:
    whole: dict[str, Any] = example_of(plan.reply_schema or {}, call.random)
    for outcome, value in reversed([each for each in read if each[0].field]):
        *path, last = (outcome.field or "").split(".")
        inner = whole
        for part in path:
            inner = inner.setdefault(part, {})
        kind = field_schema(plan.reply_schema, outcome.field or "").get("type")
        if outcome.options:
            answer = _answer(outcome, value, shown, call.random)
            inner[last] = json.loads(answer) if kind in ("boolean", "integer", "number") else answer
        else:
            rounded = _whole(value, call.random)
            inner[last] = bool(rounded) if kind == "boolean" else rounded if kind == "integer" else value
    return whole
