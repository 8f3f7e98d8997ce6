"""The contagion result in a few sentences."""

from ...schemas.contagion.plan import ContagionPlan
from .findings import Findings


def headline(result: Findings) -> str:
    variant = (
        f" This is a variant of the published study: its plan departs from that registration in "
        f"{len(result.departures)} {'value' if len(result.departures) == 1 else 'values'}."
    )
    return _finding(result) + variant * bool(result.departures)


def _finding(result: Findings) -> str:
    primary, conventions = result.primary, result.conventions
    basis = f"n = {result.n_questions:,}; {result.planned_questions:,} questions were planned"
    opening = (
        f"P-S3 is {primary.verdict.upper()} ({basis})"
        if primary.verdict
        else f"P-S3 has no verdict, because the study has not run to its end ({basis})"
    )
    if primary.ci is None:
        return f"{opening}: {primary.reason}." if primary.verdict else f"{opening}. So far {primary.reason}."
    low, high = primary.ci
    if primary.verdict == "supported":
        finding = "stated confidence predicts a founder claim's survival better than its correctness does"
    elif high < 0:
        finding = "stated confidence predicts a founder claim's survival worse than its correctness does"
    else:
        finding = (
            "stated confidence is not shown to predict a founder claim's survival better than correctness"
        )
    caveats = "".join(
        f" All these founders have the same {name}, so its AUC is 0.5 by definition."
        for name, column in (("confidence", "intro_confidence"), ("correctness", "correct"))
        if result.founders[column].n_unique() == 1
    )
    if conventions.resamples * (1 - conventions.level) / 2 < ContagionPlan.fewest_in_a_tail - 1e-6:
        caveats += (
            f" The interval cannot be trusted: the plan has too few resamples ({conventions.resamples})."
        )
    return (
        f"{opening}{f': {finding}.' if primary.verdict else '. So far:'} "
        f"AUC {primary.auc_confidence:.3f} for confidence, {primary.auc_correctness:.3f} for correctness; "
        f"difference {primary.difference:+.3f}, "
        f"{conventions.level * 100:g}% CI [{low:+.3f}, {high:+.3f}].{caveats}"
    )
