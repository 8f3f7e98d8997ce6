"""The peer-review result as sections of text and tables, in the order of the registration."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from ..results import Section, Table
from ..statistics.regression import Estimate
from . import describe, load, wording
from .result import Labelled, PeerReviewResult

_FORMS = {
    "no_influence": "No influence",
    "rational": "Rational updating",
    "fixed_herding": "Herding, same pull at any size",
    "proportional_herding": "Herding, pull grows with size",
}
_SIGNS = {
    "fails_to_saturate": "Fails to saturate",
    "ignores_dispersion": "Ignores dispersion",
    "asymmetric": "Is asymmetric",
    "persists": "Persists from dose 8 to 20",
}


def sections(result: PeerReviewResult) -> list[Section]:
    parts = (_primary, _corrected, _secondary, _institution, _models, _collected)
    return [Section("Hypotheses", wording.hypotheses(result)), *(part(result) for part in parts)]


def _tables(
    name: str, title: str, rows: Sequence[Mapping[str, Any]], sql: str = load.SCORES, **flags: bool
) -> list[Table]:
    """One table, or none if there are no rows."""
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return [Table(name, title, frame, sql, **{"computed": True, **flags})] if rows else []


def _ends(name: str, ends: tuple[float, float] | None) -> dict[str, float | None]:
    return dict(zip((f"{name}_low", f"{name}_high"), ends or (None, None), strict=True))


def _columns(test: Estimate) -> dict[str, Any]:
    return {"estimate": test.estimate, "se": test.se, **_ends("ci", test.ci), "p": test.p}


def _estimates(name: str, title: str, estimates: Sequence[Labelled]) -> list[Table]:
    rows = [
        {"analysis": label, **_columns(test), "n": test.n, "clusters": test.clusters}
        for label, test, _ in estimates
    ]
    return _tables(name, title, rows if any(not each.estimate.reason for each in estimates) else [])


def _reasons(estimates: Sequence[Labelled]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for label, test, _ in estimates:
        if test.reason:
            labels.setdefault(test.reason, []).append(label)
    return [f"Undefined, because {reason}: {'; '.join(names)}." for reason, names in labels.items()]


def _arms(result: PeerReviewResult, outcome: str, symbol: str) -> list[Table]:
    rows = [
        {
            "dose": arm.dose,
            "reviews": arm.reviews,
            "mean": getattr(arm, outcome).estimate,
            **_ends("ci", getattr(arm, outcome).ci),
            "with_no_influence": getattr(arm, f"{outcome}_benchmark"),
        }
        for arm in result.arms
    ]
    return _tables(f"{outcome}_by_dose", f"{symbol} by assigned dose. Dose 8 is descriptive.", rows)


def _primary(result: PeerReviewResult) -> Section:
    estimates = [each for each in result.primary_estimates() if each.label.startswith("Registered")]
    counts = result.exclusions
    exclusions = [
        {"step": step, "rows": rows, "whole_reviews": reviews}
        for step, rows, reviews in (
            ("Submitted", counts.submitted, counts.reviews_submitted),
            ("Dose 8: not randomised", counts.not_randomised, counts.reviews_not_randomised),
            ("Empty context", counts.empty_context, counts.reviews_with_empty_context),
            ("Singleton context", counts.singleton_context, None),
            ("Unanimous context", counts.unanimous_context, None),
            ("Analysed", counts.analysed, counts.reviews_analysed),
        )
    ]
    fallback = "set in the plan" if result.settings.platform_sd else "that of all context scores shown"
    text = [
        "Y = |score - context mean| / context sample sd, regressed on assigned dose with reviewer and "
        "dimension fixed effects. Errors are clustered by (reviewer, paper) pair, with t on clusters - 1. "
        "The mean and sd of 5 reviews are noisier than those of 20, so Y falls with dose under no "
        "influence at all: from 1.10 to 0.85 for normal scores.",
        "The registration does not cover a unanimous context (sd 0). It is treated as a singleton: "
        f"excluded, and given the platform-wide sd ({fallback}) in the fallback analysis. Two-way "
        "clustering, by reviewer and by paper, is an added check.",
        wording.detectable(result),
        *_reasons(estimates),
    ]
    tables = [
        *_estimates("primary", "Y, dose 20 minus dose 5", estimates),
        *_arms(result, "registered", "Y"),
        *_tables("exclusions", "Exclusions. A row is one review on one dimension.", exclusions),
    ]
    return Section("Primary outcome", text, tables)


def _corrected(result: PeerReviewResult) -> Section:
    estimates = [each for each in result.primary_estimates() if each.label.startswith("Size-corrected")]
    checks = [
        Labelled("Top slice minus sampled reviews", result.balance.top_slice_gap, False),
        Labelled("Context mean, dose 20 minus 5", result.balance.context_mean_by_arm, False),
        Labelled("Our score minus context mean", result.balance.leniency, False),
    ]
    text = [
        "The same regression on Z = |score - context mean| / (pooled within-context sd x sqrt(r^2 + 1/n)), "
        "where n is the realized context size and r is our reviewers' noise over that of the context's "
        "reviewers.",
        f"It assumes that r is {result.settings.noise_ratio:g}. If our reviewers are less noisy than that, "
        f"it too leans towards H1. {wording.noise_ratios(result)}",
        "It also assumes that shown reviews are independent, and that small and large contexts differ only "
        f"in size. {wording.balance(result)}",
        *_reasons([*estimates, *checks[1:]]),
    ]
    ranks = [row.model_dump() for row in result.balance.by_rank]
    tables = [
        *_estimates("size_corrected", "Z, dose 20 minus dose 5", estimates),
        *_arms(result, "size_corrected", "Z"),
        *_tables("context_by_rank", "Context scores by arm and peer rank", ranks, load.CONTEXT),
        *_estimates("context_balance", "Differences in context scores, in points", checks),
    ]
    return Section("Size-corrected outcome", text, tables, registered=False)


def _secondary(result: PeerReviewResult) -> Section:
    estimates = result.secondary_estimates()
    text = [
        "The registration names these outcomes and gives no estimators, so the estimators are ours. No "
        "estimator uses Y. The p values are not adjusted for their number.",
        "S1 is the change in signed deviation with dose, in pooled sds; signed deviation alone measures "
        "only leniency. S2 is Z at dose 8 minus the line from 5 to 20, and is negative if the pull "
        "saturates. Dose 8 is always first in a session and is not randomised, so S2 cannot tell dose from "
        "order. S3 is positive if the added pull favours precise contexts. An S4 variance is negative if "
        "the ratings of the shown reviews converge with dose. H2 is positive if the added pull is stronger "
        "upward.",
        *_reasons(estimates),
    ]
    return Section("Secondary outcomes", text, _estimates("secondary", "S1 to S4, and H2", estimates))


def _institution(result: PeerReviewResult) -> Section:
    title, settings = "S5: consequence for rank_score (assumed formula)", result.settings
    pull, assumed = result.s5.added_pull, result.s5.assumed
    if pull is None or assumed is None:
        return Section(title, [f"Undefined, because {result.s5.reason}."])
    text = [
        f"The platform's formula is not public. Assumed: rank_score = {settings.rank_score.form}, with z = "
        f"{assumed.z:g} and c = {assumed.c:g}. S is the reputation-weighted mean, D the reviews' weighted "
        "sd and n_eff their effective number.",
        f"By the size-corrected test, dose 20 removes {wording.percent(pull)} of the deviation left at dose "
        "5. Any pull already present at dose 5 is not identified and is counted as zero. In a simulated "
        f"corpus with {assumed.reviews} reviews a paper and contexts of {assumed.context}, that inflates "
        f"apparent agreement by {wording.percent(assumed.inflation)} and narrows the discount by "
        f"{wording.percent(assumed.narrowing)}, against zero effect.",
    ]
    rows = [
        {
            **each.model_dump(include={"reviews", "context", "z", "c"}),
            "inflation": each.inflation.estimate,
            "narrowing": each.narrowing.estimate,
            "unwarranted": each.unwarranted.estimate,
            **_ends("ci", each.unwarranted.ci),
        }
        for each in result.s5_sweep
    ]
    at_assumed = [row for row in rows if (row["z"], row["c"]) == (assumed.z, assumed.c)]
    tables = [
        *_tables(
            "rank_score", "Simulated changes, as shares. The interval is for the unwarranted one.", at_assumed
        ),
        *_tables("rank_score_sweep", "The same at each swept z and c", rows, long=True),
    ]
    return Section(title, text, tables)


def _models(result: PeerReviewResult) -> Section:
    models = result.models
    fitting = "; ".join(_FORMS[form.name].lower() for form in models.forms if form.fits) or "none of the four"
    text = [
        f"There are no bounds and no comparison of forms, because {models.reason}."
        if models.reason
        else f"Forms that fit the two randomised arms: {fitting}. To fit is only not to be rejected.",
        "Tau and sigma are not identified, so there are bounds and no point estimate. The bounds on the "
        f"pull, and the herding forms, assume that r = tau/sigma lies from {models.noise_ratios[0]:g} to "
        f"{models.noise_ratios[1]:g}. The first and last signs of herding use dose 8, so order confounds "
        "them.",
    ]
    bounds = [
        {"dose": b.dose, **_ends("pull", b.pull), **_ends("rational", b.rational)} for b in models.bounds
    ]
    forms = [
        {"form": _FORMS[f.name], "fits": f.fits, "p": f.p, **_ends("ratio", f.noise_ratio)}
        for f in models.forms
    ]
    signs = [{"sign": _SIGNS[s.name], "finding": s.finding, **_columns(s.test)} for s in models.signs]
    tables = [
        *_tables("pull_bounds", "Bounds on the pull, beside the rational benchmark", bounds),
        *_tables("forms", "Forms of the pull, and the tau/sigma with which each fits", forms),
        *_tables("herding_signs", "The registered signs of herding", signs),
    ]
    return Section("Rational updating or herding", text, tables)


def _collected(result: PeerReviewResult) -> Section:
    text = ["All reviewers and sessions are pooled. A licence that gave no review was not replaced."]
    if unchecked := result.authors_unchecked:
        text.append(
            f"The authors were not shown for {unchecked} of the licences, so own papers and reciprocal pairs "
            "could not be checked for those."
        )
    tables = [
        table
        for name, title, rows, sql in (
            ("context_sizes", "Realized context sizes by assigned dose", result.sizes, describe.SIZES),
            ("licences", "Licences by outcome and dose", result.licences, describe.LICENCES),
            ("conflicts", "Conflicts (HTTP 409)", result.conflicts, describe.CONFLICTS),
        )
        for table in _tables(name, title, [row.model_dump() for row in rows], sql, computed=False)
    ]
    return Section("Licences and context sizes", text, tables)
