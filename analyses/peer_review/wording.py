"""The verdicts of the peer-review study in words."""

from ...schemas.wording import counted
from ..display.text import number
from ..statistics.regression import Estimate
from .attrition import Loss
from .findings import direction, support
from .institution import Range
from .models import HERDING
from .randomisation import Randomisation
from .result import ResultNumbers

_FEW_CLUSTERS = 30
_BIAS = "The registered test is biased towards H1: it often supports H1 when reviewers ignore the context."
_NO_VERDICT = (
    "No verdict: the study has not run to its end. Its tests hold their error rates only at the planned "
    "size, so these are estimates."
)
SIGNS = {
    "fails_to_saturate": "Fails to saturate",
    "ignores_dispersion": "Ignores dispersion",
    "asymmetric": "Is asymmetric",
    "persists": "Persists from dose 8 to 20",
}


def headline(result: ResultNumbers) -> str:
    lines = [] if result.ran_to_its_end else [_NO_VERDICT]
    if result.primary.reason and result.randomisation.reason:
        lines.append(f"H1 cannot be tested: {result.primary.reason}.")
    else:
        lines += [
            f"Registered test: {_on_h1(result.verdicts.h1)}With 20 earlier reviews shown and not 5, a "
            f"score's distance from their mean, in sds, changes by {in_words(result.primary, result)}."
            if not result.primary.reason
            else f"Registered test: undefined, because {result.primary.reason}.",
            f"Randomisation test, not registered: {_on_h1(result.verdicts.h1_randomisation)}"
            f"{permuted(result.randomisation)}",
            _comparison(result),
            *attrition_warnings(result),
        ]
    if result.departures:
        lines.append(f"This is a variant of the published study. {' '.join(result.departures)}")
    return "\n".join(lines)


def _on_h1(verdict: str | None) -> str:
    return f"H1 is {verdict}. " if verdict else ""


def permuted(test: Randomisation) -> str:
    if test.p is None:
        return f"There is no p, because {test.reason}."
    return f"One-sided p = {test.p:.3g}, n = {counted(test.n, 'review')}."


def _comparison(result: ResultNumbers) -> str:
    registered, exact = result.verdicts.h1, result.verdicts.h1_randomisation
    if exact == "supported":
        return f"{_BIAS} The randomisation test does not have that bias."
    if registered == "supported":
        weak = " The randomisation test can miss a real pull, so its null is no evidence against H1."
        return f"{_BIAS} So its support alone is no evidence of influence.{weak * (exact != 'undefined')}"
    return _BIAS


def attrition_warnings(result: ResultNumbers) -> list[str]:
    attrition, settings, warnings = result.attrition, result.settings, list[str]()
    for loss, what in ((attrition.written, "written reviews"), (attrition.requested, "licences")):
        if loss and loss.p < settings.alpha:
            warnings.append(
                f"Warning: the two doses lost unequal shares of their {what}: {lost(loss)}. The reviews "
                "that are left may not be comparable."
            )
            break
    if (repeated := attrition.with_unaccepted) and result.ran_to_its_end:
        verdicts = result.verdicts
        changed = [
            f"by the {name} test H1 is {again}"
            for name, first, again in (
                ("registered", verdicts.h1, direction(repeated.primary, predicted=-1)),
                ("randomisation", verdicts.h1_randomisation, support(repeated.randomisation, settings)),
            )
            if again != first
        ]
        if changed:
            warnings.append(
                f"Warning: the verdict depends on what the platform accepted. With the "
                f"{counted(repeated.added, 'review')} that it did not accept, {' and '.join(changed)}."
            )
    return warnings


def lost(loss: Loss) -> str:
    return (
        f"{loss.lost_at_5:,} of {loss.total_at_5:,} at dose 5 and "
        f"{loss.lost_at_20:,} of {loss.total_at_20:,} at dose 20 (p = {loss.p:.3g})"
    )


def in_words(test: Estimate, result: ResultNumbers) -> str:
    if test.estimate is None or test.ci is None or test.p is None:
        return f"no estimate, because {test.reason}"
    low, high = map(number, test.ci)
    return f"{number(test.estimate)} ({level(result)} CI {low} to {high}, p = {test.p:.3g})"


def level(result: ResultNumbers) -> str:
    return f"{100 * (1 - result.settings.alpha):g}%"


def percent(share: Range) -> str:
    return f"{share.estimate:z.1%} (interval {share.ci[0]:z.1%} to {share.ci[1]:z.1%})"


def hypotheses(result: ResultNumbers) -> list[str]:
    verdicts = result.verdicts
    if not result.ran_to_its_end:
        return ["H1, H0-equal, H2 and H3 get no verdict, because the study has not run to its end."]
    paragraphs = [
        f"H1, dose 20 pulls scores closer to the consensus than dose 5: {verdicts.h1} as registered, and "
        f"{verdicts.h1_randomisation} by the randomisation test, which is not registered.",
        f"H0-equal, no dose effect: {verdicts.h0_equal} as registered.",
        f"H2, any pull is stronger upward than downward: {verdicts.h2}. "
        f"Asymmetry: {in_words(result.secondary.h2_asymmetry, result)}.{_h2_power(result)}",
        "H3, the disagreement discount narrows materially and beyond what information warrants: "
        f"{_h3(result)}",
    ]
    if "not supported" in dict(verdicts).values():
        paragraphs.append(
            "A null is a null with its interval: it is no evidence against any effect inside it."
        )
    if not result.primary.reason and result.primary.clusters < _FEW_CLUSTERS:
        paragraphs.append(
            f"There are only {result.primary.clusters} clusters. With so few, intervals tend to be too "
            "narrow."
        )
    return paragraphs


def _h2_power(result: ResultNumbers) -> str:
    least = result.secondary.h2_asymmetry.detectable(result.settings.alpha, result.settings.power)
    if least is None or result.verdicts.h2 != "not supported":
        return ""
    return f" The test has {result.settings.power:.0%} power only from an asymmetry of {number(least)}."


def weak_signs(result: ResultNumbers) -> list[str]:
    """Why a sign that was not seen may be there all the same."""
    return [
        f'"{SIGNS[sign.name]}" was not seen, but its test is weak. It has about {sign.power:.0%} power '
        f"against reviewers whose pull rises in a straight line from {HERDING[0]} to {HERDING[1]}, so the "
        "absence is no evidence against herding."
        for sign in result.models.signs
        if sign.finding == "not seen" and sign.power is not None and sign.power < result.settings.power
    ]


def _h3(result: ResultNumbers) -> str:
    verdict, material = result.verdicts.h3, result.settings.material_narrowing
    if result.s5.assumed is None:
        return f"{verdict}, because {result.s5.reason}."
    if verdict == "not applicable":
        return f"{verdict}. It is conditional on H1, which the size-corrected test does not support."
    passed = sum(each.unwarranted.ci[0] > material for each in result.s5_sweep)
    unconfirmed = verdict == "supported" and result.verdicts.h1_randomisation != "supported"
    caution = " It rests on the size-corrected test, which the randomisation test does not confirm."
    return (
        f"{verdict}, conditional on the assumed rank_score.{caution * unconfirmed} "
        f"The unwarranted narrowing is {percent(result.s5.assumed.unwarranted)}. "
        f"Support needs the whole interval above {material:.1%}, "
        f"which holds in {passed} of the {len(result.s5_sweep)} swept configurations."
    )


def detectable(result: ResultNumbers) -> str:
    parts: list[str] = []
    for name, found in (
        ("Registered", result.detectable),
        ("Size-corrected", result.detectable_size_corrected),
    ):
        if found.effect is None:
            parts.append(f"{name}: none, because {found.reason}.")
        else:
            sds = f", or {found.within_review_sds:.2f} within-review sds" if found.within_review_sds else ""
            parts.append(f"{name}: {number(found.effect)}{sds}.")
    return f"Minimum detectable effect at {100 * result.settings.power:g}% power. {' '.join(parts)}"


def noise_ratios(result: ResultNumbers) -> str:
    others = [f"{each.r:g}" for each in result.noise_ratios if each.below() != result.size_corrected.below()]
    if result.size_corrected.reason or len(result.noise_ratios) == 1 or not result.ran_to_its_end:
        return "How a verdict would depend on r was not checked."
    if others:
        return f"Support for H1 depends on r: it changes at r = {' and '.join(others)}."
    return "Support for H1, or its lack, is the same at every r shown."


def balance(result: ResultNumbers) -> str:
    gap = result.balance.top_slice_gap
    if gap.reason:
        return f"Whether the top slice scores differently could not be checked: {gap.reason}."
    if not gap.significant():
        return (
            f"The top slice does not score detectably differently: {in_words(gap, result)}. A gap inside "
            "that interval is not ruled out."
        )
    return (
        f"Caution: the top slice is {'harsher' if gap.below() else 'kinder'} than the sampled reviews, by "
        f"{in_words(gap, result)} points. It is a larger share of a small context, so the size-corrected "
        "test, S1, H2 and the model comparison can show a dose effect where there is no influence."
    )
