"""An experiment's verdicts, in plain words."""

from ...schemas.experiment.plan import ExperimentPlan
from ...schemas.wording import counted
from ..display.text import number
from .estimates import Tested
from .findings import ExperimentFindings

_VERDICTS = {
    "supported": "is supported",
    "contradicted": "is contradicted: the effect goes the other way",
    "negligible": "is not supported",
    "not supported": "is not supported",
    "undefined": "could not be tested",
    None: "has no verdict",
}


def level(plan: ExperimentPlan) -> str:
    return f"{100 * (1 - plan.analysis.alpha):g}%"


def headline(result: ExperimentFindings) -> str:
    plan = result.plan
    planned = sum(sum(cell.trials.values()) for cell in result.counts)
    pending, scored = (sum(cell.trials[status] for cell in result.counts) for status in ("pending", "scored"))
    lines = [_sentences(plan, tested) for tested in result.hypotheses]
    if not result.finished:
        lines.insert(
            0,
            f"The study did not run to its end ({planned - pending:,} of "
            f"{counted(plan.size().units, 'trial')} ended), so no hypothesis has a verdict.",
        )
    if not result.hypotheses:
        lines.append(
            f"The plan registers no hypothesis. {scored:,} of {counted(planned, 'trial')} were scored."
        )
    if plan.item_count == 1:
        lines.append(
            "There is one item, so this result is about that one prompt, and not about others like it."
        )
    return "\n".join(lines)


def _sentences(plan: ExperimentPlan, tested: Tested) -> str:
    hypothesis = plan.hypotheses[tested.name]
    claim = f' ("{hypothesis.text.strip().removesuffix(".")}")' if hypothesis.text else ""
    sentences = [f"{tested.name}{claim} {_VERDICTS[tested.verdict]}."]
    measure = f"The contrast of {hypothesis.outcome} ({hypothesis.comparison})"
    measure += " is " + ("undefined" if tested.estimate is None else number(tested.estimate))
    measure += " so far" * (tested.verdict is None)
    if tested.estimate is None:
        sentences.append(f"{measure}, because {tested.reason}.")
    elif tested.ci is None or tested.p_adjusted is None:
        sentences.append(f"{measure}, with no interval because {tested.reason}.")
    else:
        adjusted = " after Holm's correction" * (len(plan.hypotheses) > 1)
        interval = f"a {level(plan)} interval from {number(tested.ci[0])} to {number(tested.ci[1])}"
        sentences.append(f"{measure}, with {interval} (p = {number(tested.p_adjusted)}{adjusted}).")
    if tested.smaller_than_smallest:
        sentences.append(
            f"The effect is shown to be smaller than {hypothesis.smallest_effect:g}, the smallest of "
            f"interest."
        )
    elif tested.verdict == "not supported":
        sentences.append("That does not show that there is no effect.")
    if tested.missing.trials:
        sentences.append(_missing(tested))
    return " ".join(sentences)


def _missing(tested: Tested) -> str:
    missing = tested.missing
    text = f"{missing.trials:,} of its {counted(missing.of, 'trial')} gave no value"
    if missing.bounds and missing.bounds[0] <= 0 <= missing.bounds[1]:
        return text + ", which is enough to change the sign of the estimate."
    return text + "."
