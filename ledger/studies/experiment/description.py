"""An experiment's plan in plain words."""

from ....schemas.experiment.outcomes import Hypothesis, Outcome
from ....schemas.experiment.plan import ExperimentPlan
from ....schemas.wording import counted
from ... import Description
from .scoring import LEAST_MASS

_EXPECTED = {"greater": "above 0", "less": "below 0", "different": "different from 0"}


def describe(plan: ExperimentPlan) -> Description:
    reading = [f"The outcome {name} is {_measure(outcome)}." for name, outcome in plan.outcomes.items()]
    reading.append(
        "Reasoning is passed over, and nothing is guessed: a reply that gives no answer, several answers or "
        "one out of range, or that was cut short, leaves the value missing."
    )
    if any(outcome.kind == "probability" for outcome in plan.outcomes.values()):
        reading.append(
            "A probability is read from the first token, even of a cut reply. It is missing if the possible "
            f"answers together have a probability under {LEAST_MASS:g}."
        )
    return Description(
        question=plan.title,
        design=_design(plan),
        hypotheses=[_hypothesis(name, hypothesis) for name, hypothesis in plan.hypotheses.items()],
        prompts=_prompts(plan),
        reading=" ".join(reading),
        exclusions="No trial is excluded or replaced. A trial that is unreadable, cut, refused or blocked is "
        "missing, and the missing trials are reported by condition, with the range that each estimate could "
        "take if they had fallen at the extremes.",
        tests=tests(plan),
    )


def tests(plan: ExperimentPlan) -> str:
    errors = (
        "Repeats of an item are not independent, so errors are clustered by item (CR2, with Satterthwaite "
        "degrees of freedom)."
        if plan.item_count > 1
        else "There is one item, so the errors are Welch's, and the result is about that one prompt."
    )
    return (
        "Each hypothesis is a contrast of cell means, with equal weight on the levels of the other factors "
        f"and on the models. {errors} The p values are two-sided, and Holm's correction covers all "
        f"registered hypotheses. One is supported if its adjusted p is below {plan.analysis.alpha:g} and "
        "the estimate has the expected sign. The intervals are not adjusted."
    )


def _design(plan: ExperimentPlan) -> str:
    factors = {name: f"{name} ({', '.join(levels)})" for name, levels in plan.levels.items()}
    within = " and ".join(text for name, text in factors.items() if name not in plan.between)
    between = " and ".join(text for name, text in factors.items() if name in plan.between)
    subject = f"Each of {plan.item_count:,} items" if plan.item_count > 1 else "One item"
    times = "once" if plan.repeats == 1 else f"{plan.repeats:,} times"
    crossed = f" in every condition of {within}" * bool(within)
    strata = f" within each {' and '.join(plan.strata)}" * bool(plan.strata)
    return (
        f"{subject} is asked {times}{crossed}, which makes {counted(plan.size().units, 'trial')}."
        + f" Each item is assigned one condition of {between} at random, in balanced blocks{strata}."
        * bool(between)
        + " The trials run in a drawn order."
        + " The order of the answer options is drawn for each trial." * plan.shuffle_options
    )


def _hypothesis(name: str, hypothesis: Hypothesis) -> str:
    parts = [
        f"{name}:",
        hypothesis.text,
        f"The contrast of {hypothesis.outcome} ({hypothesis.comparison}) is expected to be "
        f"{_EXPECTED[hypothesis.direction]}.",
        f"The smallest effect of interest is {hypothesis.smallest_effect:g}."
        if hypothesis.smallest_effect
        else "",
    ]
    return " ".join(filter(None, parts))


def _prompts(plan: ExperimentPlan) -> dict[str, str]:
    prompts = {"system": plan.system} if plan.system else {}
    for name, turns in plan.prompts.items():
        title = f"paraphrase {name}" if plan.paraphrases else name
        for number, turn in enumerate(turns, 1):
            prompts[f"{title}, turn {number} ({turn.role})" if turns[1:] else title] = turn.content
    for factor, levels in plan.factors.items():
        prompts |= {f"${factor} at the level {level}": text for level, text in levels.items()}
    prompts |= {f"option {name}": text for name, text in plan.options.items()}
    return prompts | {f"rubric of {name}": o.rubric for name, o in plan.outcomes.items() if o.rubric}


def _measure(outcome: Outcome) -> str:
    reply = f"reply {outcome.reply}" if outcome.reply else "the reply"
    scale = ""
    if outcome.range:
        scale = f", from {outcome.range[0]:g} to {outcome.range[1]:g}"
    elif outcome.options:
        scale = f" ({', '.join(f'{answer} = {value:g}' for answer, value in outcome.options.items())})"
    if outcome.label:
        scale += f', after the label "{outcome.label}"'
    measures = {
        "number": f"the number that {reply} gives",
        "choice": f"the value of the answer that {reply} chooses",
        "probability": f"the probability, among the possible answers, that {reply} starts with "
        f"{outcome.option}",
        "match": f"1 if the answer in {reply} matches the item's {outcome.column}, and 0 if it is another",
        "field": f"the field {outcome.field} of {reply}",
        "length": f"the length of {reply} in {outcome.count or 'words'}",
        "judge": f"the judgement of {reply} by {outcome.model and outcome.model.name}, which is told neither "
        "the condition nor the model",
    }
    return measures[outcome.kind] + scale
