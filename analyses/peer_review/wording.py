"""The verdicts of the peer-review study in words."""

from ..display import number
from ..statistics.regression import Estimate
from .institution import Range
from .result import PeerReviewResult

_FEW_CLUSTERS = 30


def headline(result: PeerReviewResult) -> str:
    verdicts = result.verdicts
    if result.primary.reason and result.size_corrected.reason:
        return f"H1 cannot be tested: {result.primary.reason}."
    return (
        f"Registered test: H1 is {verdicts.h1}. Dose 20 minus dose 5: {in_words(result.primary, result)}.\n"
        f"Size-corrected test, not registered: H1 is {verdicts.h1_size_corrected}: "
        f"{in_words(result.size_corrected, result)}.\n{_agreement(result)}"
    )


def in_words(test: Estimate, result: PeerReviewResult) -> str:
    if test.estimate is None or test.ci is None or test.p is None:
        return f"no estimate, because {test.reason}"
    low, high = map(number, test.ci)
    return f"{number(test.estimate)} ({level(result)} CI {low} to {high}, p = {test.p:.3g})"


def level(result: PeerReviewResult) -> str:
    return f"{100 * (1 - result.settings.alpha):g}%"


def percent(share: Range) -> str:
    return f"{share.estimate:z.1%} (interval {share.ci[0]:z.1%} to {share.ci[1]:z.1%})"


def _agreement(result: PeerReviewResult) -> str:
    bias = (
        "The registered test is biased towards H1: Y falls with dose even when reviewers ignore the context."
    )
    if result.primary.reason or result.size_corrected.reason:
        return f"Only one of the two tests is defined. {bias}"
    if not result.tests_disagree:
        return f"The two tests agree. {bias}"
    if result.verdicts.h1 == "supported":
        return f"The two tests disagree. {bias} So the registered result alone is no evidence of influence."
    return f"The two tests disagree, so the conclusion depends on how deviation is standardised. {bias}"


def hypotheses(result: PeerReviewResult) -> list[str]:
    verdicts = result.verdicts
    paragraphs = [
        f"H1, dose 20 pulls scores closer to the consensus than dose 5: {verdicts.h1} as registered, and "
        f"{verdicts.h1_size_corrected} by the size-corrected test, which is not registered.",
        f"H0-equal, no dose effect: {verdicts.h0_equal} as registered, and "
        f"{verdicts.h0_equal_size_corrected} by the size-corrected test.",
        f"H2, any pull is stronger upward than downward: {verdicts.h2}. "
        f"Asymmetry: {in_words(result.secondary.h2_asymmetry, result)}.",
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


def _h3(result: PeerReviewResult) -> str:
    verdict, material = result.verdicts.h3, result.settings.material_narrowing
    if result.s5.assumed is None:
        return f"{verdict}, because {result.s5.reason}."
    if verdict == "not applicable":
        return f"{verdict}. It is conditional on H1, which the size-corrected test does not support."
    passed = sum(each.unwarranted.ci[0] > material for each in result.s5_sweep)
    return (
        f"{verdict}, conditional on the assumed rank_score. The unwarranted narrowing is "
        f"{percent(result.s5.assumed.unwarranted)}. Support needs the whole interval above {material:.1%}, "
        f"which holds in {passed} of the {len(result.s5_sweep)} swept configurations."
    )


def detectable(result: PeerReviewResult) -> str:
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


def noise_ratios(result: PeerReviewResult) -> str:
    others = [f"{each.r:g}" for each in result.noise_ratios if each.below() != result.size_corrected.below()]
    if result.size_corrected.reason or len(result.noise_ratios) == 1:
        return "How the verdict depends on r could not be checked."
    if others:
        return f"Support for H1 depends on r: it changes at r = {' and '.join(others)}."
    return "Support for H1, or its lack, is the same at every r shown."


def balance(result: PeerReviewResult) -> str:
    gap = result.balance.top_slice_gap
    if gap.reason:
        return f"Whether the top slice scores differently could not be checked: {gap.reason}."
    if not gap.significant():
        return f"The top slice does not score detectably differently: {in_words(gap, result)}."
    return (
        f"Caution: the top slice is {'harsher' if gap.below() else 'kinder'} than the sampled reviews, by "
        f"{in_words(gap, result)} points. It is a larger share of a small context, so the size-corrected "
        "test, S1, H2 and the model comparison can show a dose effect where there is no influence."
    )
