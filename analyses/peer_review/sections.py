"""The peer-review result as sections of text and tables, in the order of the registration."""

from ...ledger.studies.peer_review.registration import NO_RECIPROCAL_LIST
from ...schemas.wording import counted
from ..results import Section
from . import describe, load, wording
from .result import Labelled, ResultNumbers
from .tables import (
    arms_table,
    detectable_column,
    estimate_columns,
    estimates_table,
    interval_columns,
    reasons_undefined,
    table_of,
)

_FORMS = {
    "no_influence": "No influence",
    "rational": "Rational updating",
    "fixed_herding": "Herding, same pull at any size",
    "proportional_herding": "Herding, pull grows with size",
}
_LONG = 30
"""A table of more conflicts than this is too long for a terminal."""


def sections(result: ResultNumbers) -> list[Section]:
    parts = (
        _primary,
        _randomisation,
        _attrition,
        _sensitivity,
        _secondary,
        _institution,
        _models,
        _collected,
    )
    return [Section("Hypotheses", wording.hypotheses(result)), *(part(result) for part in parts)]


def _primary(result: ResultNumbers) -> Section:
    estimates = result.registered_estimates()
    counts = result.exclusions
    exclusions = [
        {"step": step, "rows": rows, "whole_reviews": reviews}
        for step, rows, reviews in (
            ("Submitted", counts.submitted, counts.reviews_submitted),
            ("Dose 8: only described", counts.described, counts.reviews_described),
            (
                "Dose 8: no usable context",
                counts.not_randomised - counts.described,
                counts.reviews_not_randomised - counts.reviews_described,
            ),
            ("Dose 5 or 20: empty context", counts.empty_context, counts.reviews_with_empty_context),
            ("Dose 5 or 20: singleton context", counts.singleton_context, None),
            ("Dose 5 or 20: unanimous context", counts.unanimous_context, None),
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
        f"excluded, and given the platform-wide sd ({fallback}) in the fallback analysis.",
        f"The registered test speaks only of the {counted(result.reviewers, 'agent')} in it. If the effect "
        "of dose differs between agents, its interval is too narrow for agents in general. Two-way "
        "clustering, among the sensitivity checks, allows for that.",
        wording.detectable(result),
        *reasons_undefined(estimates),
    ]
    tables = [
        *estimates_table("primary", "Y, dose 20 minus dose 5", estimates),
        *arms_table(result, "registered", "Y"),
        *table_of("exclusions", "Exclusions. A row is one review on one dimension.", exclusions),
    ]
    return Section("Primary outcome", text, tables)


def _randomisation(result: ResultNumbers) -> Section:
    test, settings = result.randomisation, result.settings
    text = [
        f"Each review's four scores are compared with the means of the top slice, the "
        f"{counted(settings.top_slice, 'best-ranked shown review')}, which both doses show. T sums the "
        "Mahalanobis lengths of those differences at dose 20, less each reviewer's average, and is referred "
        f"to random permutations of each reviewer's doses. H1 is supported if p is at most "
        f"{settings.alpha / 2:g}. {wording.permuted(test)}",
        "The test assumes nothing about the scores. It is blind to rational updating, since a reviewer who "
        "follows 20 reviews need not come closer to the top slice than one who follows 5. So a high T is no "
        "evidence against H1. At the registered size it also misses a moderate pull about half of the time: "
        "`studyledger power` gives the rates for this plan.",
    ]
    if test.n and test.without_top_slice:
        text.append(
            f"Left out, because the top slice lacks a rank or a dimension: "
            f"{counted(test.without_top_slice, 'review')}."
        )
    repeated = result.attrition.with_unaccepted
    tests = {"Accepted": test} | ({"Accepted and unaccepted": repeated.randomisation} if repeated else {})
    rows = [
        {"reviews": name, "T": each.statistic, "p": each.p, "n": each.n, "permutations": each.permutations}
        for name, each in tests.items()
        if not each.reason
    ]
    tables = table_of("randomisation", "T and its one-sided p", rows)
    return Section("Randomisation test of H1", text, tables, registered=False)


def _attrition(result: ResultNumbers) -> Section:
    title, attrition = "Attrition by dose", result.attrition
    if not (attrition.requested and attrition.written):
        return Section(title, [f"This cannot be tested, because {attrition.reason}."], registered=False)
    text = [
        "The coin makes the arms comparable only as long as losses do not depend on the dose. Fisher's exact "
        "test compares the shares that were lost. It has little power when losses are few, and equal shares "
        "can still hide losses that depend on the scores.",
        *wording.attrition_warnings(result),
    ]
    added = attrition.with_unaccepted.added if attrition.with_unaccepted else 0
    if added:
        text.append(
            f"The tests of H1 are repeated with the {counted(added, 'review')} that the model wrote and the "
            "platform did not accept. See the randomisation test and the sensitivity checks."
        )
    if unread := attrition.written.lost_at_5 + attrition.written.lost_at_20 - added:
        text.append(f"{counted(unread, 'unaccepted review')} could not be read back from the log.")
    rows = [
        {"among": among, **loss.model_dump()}
        for among, loss in (
            ("Licences requested", attrition.requested),
            ("Reviews written", attrition.written),
        )
    ]
    tables = table_of("attrition_by_dose", "Losses at doses 5 and 20", rows, describe.LICENCES)
    return Section(title, text, tables, registered=False)


def _sensitivity(result: ResultNumbers) -> Section:
    estimates, verdict = result.sensitivity_estimates(), result.verdicts.h1_size_corrected
    checks = [
        Labelled("Top slice minus sampled reviews", result.balance.top_slice_gap, False),
        Labelled("Context mean, dose 20 minus 5", result.balance.context_mean_by_arm, False),
        Labelled("Our score minus context mean", result.balance.leniency, False),
    ]
    text = [
        "Two-way clusters are by reviewer and by paper. The size-corrected test is the registered regression "
        "on Z = |score - context mean| / (pooled within-context sd x sqrt(r^2 + 1/n)), where n is the "
        "realized context size and r is our reviewers' noise over that of the context's reviewers."
        + (f" By that test H1 is {verdict}." if verdict else ""),
        f"It assumes that r is {result.settings.noise_ratio:g}. If our reviewers are less noisy than that, "
        f"it too leans towards H1. {wording.noise_ratios(result)}",
        "It also assumes that shown reviews are independent, and that small and large contexts differ only "
        f"in size. {wording.balance(result)}",
        *reasons_undefined([*estimates, *checks[1:]]),
    ]
    ranks = [row.model_dump() for row in result.balance.by_rank]
    tables = [
        *estimates_table(
            "size_corrected", "Dose 20 minus dose 5: Z if size-corrected, and else Y", estimates
        ),
        *arms_table(result, "size_corrected", "Z"),
        *table_of("context_by_rank", "Context scores by arm and peer rank", ranks, load.CONTEXT),
        *estimates_table("context_balance", "Differences in context scores, in points", checks),
    ]
    return Section("Sensitivity checks", text, tables, registered=False)


def _secondary(result: ResultNumbers) -> Section:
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
        f"MDE is the least true effect that a test would find with {result.settings.power:.0%} power. A "
        "result that is not significant is weak evidence against any smaller effect.",
        *reasons_undefined(estimates),
    ]
    tables = estimates_table("secondary", "S1 to S4, and H2", estimates, result.settings)
    return Section("Secondary outcomes", text, tables)


def _institution(result: ResultNumbers) -> Section:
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
            **interval_columns("ci", each.unwarranted.ci),
        }
        for each in result.s5_sweep
    ]
    at_assumed = [row for row in rows if (row["z"], row["c"]) == (assumed.z, assumed.c)]
    tables = [
        *table_of(
            "rank_score", "Simulated changes, as shares. The interval is for the unwarranted one.", at_assumed
        ),
        *table_of("rank_score_sweep", "The same at each swept z and c", rows, long=True),
    ]
    return Section(title, text, tables)


def _models(result: ResultNumbers) -> Section:
    models = result.models
    fitting = "; ".join(_FORMS[form.name].lower() for form in models.forms if form.fits) or "none of the four"
    text = [
        f"There are no bounds and no comparison of forms, because {models.reason}."
        if models.reason
        else f"Forms that fit the two randomised arms: {fitting}. To fit is only not to be rejected.",
        "Tau and sigma are not identified, so there are bounds and no point estimate. The bounds on the "
        f"pull, and the herding forms, assume that r = tau/sigma lies from {models.noise_ratios[0]:g} to "
        f"{models.noise_ratios[1]:g}. The first and last signs of herding use dose 8, so order confounds "
        "them. A sign that is not seen, or not ruled out, says little about effects below its MDE.",
        *wording.weak_signs(result),
    ]
    bounds = [
        {"dose": b.dose, **interval_columns("pull", b.pull), **interval_columns("rational", b.rational)}
        for b in models.bounds
    ]
    forms = [
        {"form": _FORMS[f.name], "fits": f.fits, "p": f.p, **interval_columns("ratio", f.noise_ratio)}
        for f in models.forms
    ]
    signs = [
        {"sign": wording.SIGNS[s.name], "finding": s.finding, **estimate_columns(s.test)}
        | detectable_column(s.test, result.settings)
        for s in models.signs
    ]
    tables = [
        *table_of("pull_bounds", "Bounds on the pull, beside the rational benchmark", bounds),
        *table_of("forms", "Forms of the pull, and the tau/sigma with which each fits", forms),
        *table_of("herding_signs", "The registered signs of herding", signs),
    ]
    return Section("Rational updating or herding", text, tables)


def _collected(result: ResultNumbers) -> Section:
    text = ["All reviewers and sessions are pooled. A licence that gave no review was not replaced."]
    if unchecked := result.authors_unchecked:
        text.append(
            f"The authors were not shown for {unchecked} of the licences, so own papers and reciprocal pairs "
            "could not be checked for those."
        )
    if not result.reciprocal_authors_listed:
        text.append(NO_RECIPROCAL_LIST)
    tables = [
        table
        for name, title, rows, sql in (
            ("context_sizes", "Realized context sizes by assigned dose", result.sizes, describe.SIZES),
            ("licences", "Licences by outcome and dose", result.licences, describe.LICENCES),
            ("conflicts", "Conflicts (HTTP 409)", result.conflicts, describe.CONFLICTS),
        )
        for table in table_of(name, title, [row.model_dump() for row in rows], sql, computed=False)
    ]
    replies = [row.model_dump() for row in result.conflict_replies]
    title, flags = (
        "Each conflict, with the platform's reason",
        {"computed": False, "long": len(replies) > _LONG},
    )
    tables += table_of("conflict_replies", title, replies, describe.CONFLICT_REPLIES, **flags)
    return Section("Licences and context sizes", text, tables)
