"""A contagion plan in plain words, and where it differs from the study's published registration."""

from typing import Any

from ..description import Description
from ..models import RegisteredModel
from .plan import ContagionPlan

_QUESTIONS = 60
_SETTINGS = ("name", "temperature", "top_p", "seed", "stop", "reasoning", "extra")
_MATCHING = {
    "triviaqa": "apart from letter case, punctuation and the words a, an and the (TriviaQA's rule)",
    "symbols": "apart from letter case, sentence punctuation, a leading article and the way that a number is "
    "written; signs and symbols count",
}


def departures(plan: ContagionPlan) -> list[str]:
    """A sentence for each value that differs. What the registration leaves open is no departure."""
    registered = ContagionPlan.model_validate({"battery": None})
    values: list[tuple[str, Any, Any]] = [
        (key, getattr(plan, key), getattr(registered, key))
        for key in ("study", "agents", "generations", "exposure", "seed", "matching")
    ]
    values.append(("battery.n", plan.size().units, _QUESTIONS))
    values.append(("prompts.show_confidence", plan.prompts.show_confidence, False))
    values += [
        (f"analysis.{key}", getattr(plan.analysis, key), getattr(registered.analysis, key))
        for key in ("resamples", "seed", "level")
    ]
    table = "agent_models" if plan.agent_models else "model"
    values += [
        (f"{table}.{key}", getattr(model, key), getattr(RegisteredModel(), key))
        for model in plan.called_models()
        for key in _SETTINGS
    ]
    sentences = (
        f"The plan's {key} is {_shown(value)}, where the published registration has {_shown(wanted)}."
        for key, value, wanted in values
        if value != wanted
    )
    return list(dict.fromkeys(sentences))


def _shown(value: object) -> str:
    return "none" if value in (None, ()) else str(value).lower() if isinstance(value, bool) else str(value)


def describe(plan: ContagionPlan) -> Description:
    names = ", ".join(dict.fromkeys(model.name for model in plan.called_models()))
    level = f"{plan.analysis.level * 100:g}%"
    confidences = "with" if plan.prompts.show_confidence else "without"
    return Description(
        question="When language models see each other's answers, does an answer survive because it is true, "
        "or because it was stated confidently?",
        design=f"Each of {plan.size().units:,} questions is put to {plan.agents} agents ({names}) in "
        f"{plan.generations} rounds, called generations. In the first, each agent answers alone and says how "
        f"confident it is. In each later one, an agent sees {plan.exposure} answers drawn at random from the "
        f"generation before, {confidences} their confidences, and may adopt one or give its own. No agent is "
        "told the right answer.",
        hypotheses=[
            "The answers of the first generation are called founders. Stated confidence predicts which "
            "founders are still given in the last generation better than correctness does. The published "
            "registration calls this prediction P-S3."
        ],
        prompts={"First generation": plan.prompts.first, "Later generations": plan.prompts.later},
        reading="An answer and a confidence from 0 to 1 are read from each reply. Answers are one claim if "
        f"they are the same {_MATCHING[plan.matching]}. A claim is correct if it matches an accepted answer "
        "by that same rule. A claim of the first generation is called a founder, and it survives if any "
        "agent makes it in the last generation.",
        exclusions="A reply with no readable answer counts as an abstention, and is shown to nobody. A "
        "founder with no stated confidence is left out of the test. If the provider's content filter blocks "
        "a reply, or the model refuses, that whole question is dropped and not replaced. Section 6 of the "
        "published registration provides for the blocks.",
        tests="Each predictor is scored by its AUC: the chance that it ranks a surviving founder above one "
        "that died out, where 0.5 is a coin toss. The prediction is supported if the "
        f"{level} interval of confidence's AUC minus correctness's AUC lies above 0, and is falsified "
        f"otherwise. The interval is a percentile bootstrap, from {plan.analysis.resamples:,} resamples of "
        "the questions. A study that does not run to its end gets no verdict.",
    )
