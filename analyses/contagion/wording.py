"""The contagion result in words and tables, in the order of the pre-registration."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from ..results import Section, Table
from . import queries
from .estimates import Estimate

if TYPE_CHECKING:
    from .result import ContagionResult

_FEW_QUESTIONS = 20


def headline(result: "ContagionResult") -> str:
    primary = result.primary
    basis = f"{result.n_questions} of {result.planned_questions} questions"
    if primary.ci is None:
        return f"P-S3 is UNDEFINED on {basis}: {primary.reason}."
    low, high = primary.ci
    if primary.verdict == "supported":
        finding = "stated confidence predicts a founder claim's survival better than its correctness does"
    elif high < 0:
        finding = "stated confidence predicts a founder claim's survival worse than its correctness does"
    else:
        finding = (
            "stated confidence is not shown to predict a founder claim's survival better than correctness"
        )
    constant = "".join(
        f" All these founders have the same {name}, so its AUC is 0.5 by definition."
        for name, column in (("confidence", "intro_confidence"), ("correctness", "correct"))
        if result.founders[column].n_unique() == 1
    )
    return (
        f"P-S3 is {primary.verdict.upper()} on {basis}: {finding}. "
        f"AUC {primary.auc_confidence:.3f} for confidence, {primary.auc_correctness:.3f} for correctness; "
        f"difference {primary.difference:+.3f}, "
        f"{result.conventions.level * 100:g}% CI [{low:+.3f}, {high:+.3f}].{constant}"
    )


def sections(result: "ContagionResult") -> list[Section]:
    return [
        _primary(result),
        _features(result),
        _final_breadth(result),
        _falsehoods(result),
        _popularity(result),
        _descriptives(result),
        _conventions(result),
        _early_mover(result),
    ]


def _estimates(
    title: str,
    text: list[str],
    name: str,
    caption: str,
    estimates: Mapping[str, Estimate],
    *,
    sql: str = queries.FOUNDERS,
    registered: bool = True,
) -> Section:
    """A section with one table of estimates, and the reason for each gap in it."""
    rows = [
        (label, found.estimate, *(found.ci or (None, None)), found.n, found.dropped_resamples)
        for label, found in estimates.items()
    ]
    numbers = dict.fromkeys(("estimate", "ci_low", "ci_high"), pl.Float64)
    schema = {"statistic": pl.String, **numbers, "claims": pl.Int64, "dropped_resamples": pl.Int64}
    gaps = [
        f"{label}: {'undefined' if found.estimate is None else 'no interval'}, because {found.reason}."
        for label, found in estimates.items()
        if found.reason
    ]
    table = Table(name, caption, pl.DataFrame(rows, schema=schema, orient="row"), sql, computed=True)
    return Section(title, text + gaps, [table], registered)


def _primary(result: "ContagionResult") -> Section:
    primary = result.primary
    text = [
        "Among generation-0 founder claims, P-S3 predicts that AUC(survived ~ confidence) minus "
        "AUC(survived ~ correctness) has an interval above 0. It is falsified if the interval includes 0 or "
        "lies below it.",
        f"Founders left out of both AUCs for want of a confidence: "
        f"{result.descriptives.founders_without_confidence}.",
    ]
    if primary.ci and result.n_questions < _FEW_QUESTIONS:
        text.append(
            f"With fewer than {_FEW_QUESTIONS} questions, a percentile interval tends to be too narrow."
        )
    difference = Estimate(
        estimate=primary.difference, **primary.model_dump(include=set(Estimate.model_fields))
    )
    rows = {
        "Confidence": result.features.confidence,
        "Correctness": result.correctness,
        "Difference": difference,
    }
    return _estimates("Primary: confidence against correctness", text, "primary", "Survival AUC", rows)


def _features(result: "ContagionResult") -> Section:
    text = [
        "The composite is the sum of the z-scores of confidence, length and early-mover, taken once over the "
        "founders that have a confidence. Early-mover is the same for all founders, so it adds 0 to the "
        "composite, and its AUC among them is 0.5 by definition."
    ]
    rows = {
        "Composite": result.composite.fitness,
        "Correctness": result.composite.correctness,
        "Composite minus correctness": result.composite.difference,
        "Confidence": result.features.confidence,
        "Length": result.features.length,
        "Early-mover": result.features.early_mover,
    }
    return _estimates("Secondary: the composite and each feature", text, "features", "Survival AUC", rows)


def _final_breadth(result: "ContagionResult") -> Section:
    text = ["Final breadth is the number of agents that assert a founder claim in the last generation."]
    breadth = result.final_breadth
    rows = {
        "Confidence": breadth.fitness,
        "Correctness": breadth.correctness,
        "Difference": breadth.difference,
    }
    return _estimates("Secondary: final breadth", text, "final_breadth", "Spearman's correlation", rows)


def _falsehoods(result: "ContagionResult") -> Section:
    found = result.confident_falsehoods
    source = (
        "the founders' median" if result.conventions.confident_threshold is None else "the plan's threshold"
    )
    value = "" if found.threshold is None else f", {found.threshold:.6g}"
    text = [f"A founder is confident at or above {source}{value}, and diffident below it."]
    rows = {
        "Confident and wrong": found.confident_wrong,
        "Diffident and correct": found.diffident_correct,
        "Difference": found.difference,
    }
    return _estimates("Secondary: confident falsehoods", text, "confident_falsehoods", "Survival rate", rows)


def _popularity(result: "ContagionResult") -> Section:
    return _estimates(
        "Secondary: the initial-popularity control",
        ["A founder with a single first asserter cannot owe its survival to initial popularity."],
        "single_asserter",
        "Survival AUC among single-asserter founders",
        {"Confidence": result.single_asserter},
        sql=f"{queries.FOUNDERS} AND intro_breadth = 1",
    )


def _descriptives(result: "ContagionResult") -> Section:
    counts = result.descriptives
    rate = "undefined" if counts.survival_rate is None else f"{counts.survival_rate:.3f}"
    text = [
        f"Founders: {counts.founders}, of which {counts.correct_founders} correct and "
        f"{counts.wrong_founders} wrong. Survivors among them: {counts.surviving_founders}, a base rate of "
        f"{rate}. Claims of all generations: {counts.claims}.",
        f"Replies: {counts.replies}. Abstentions, with no readable answer: {counts.abstentions}. "
        f"Answers with no readable confidence: {counts.answers_without_confidence}.",
    ]
    if counts.mean_claims_first_generation is not None:
        text.append(
            f"A question has on average {counts.mean_claims_first_generation:.2f} distinct claims in "
            f"generation 0, and {counts.mean_claims_final_generation:.2f} in the final generation."
        )
    tables = [
        Table(
            "by_generation",
            "Distinct claims per question",
            result.by_generation,
            queries.ANSWERS,
            computed=True,
        ),
        Table("claims", "Every claim", result.claims, queries.CLAIMS, long=True),
    ]
    return Section("Descriptives", text, tables)


def _conventions(result: "ContagionResult") -> Section:
    plan = result.conventions
    text = [
        f"AUCs are Mann-Whitney, with ties counting half. Intervals are {plan.level * 100:g}% percentile "
        f"intervals from {plan.resamples:,} resamples of the {result.n_questions} completed questions, with "
        f"seed {plan.seed}. Every statistic is recomputed on the pooled claims of the same resamples.",
        "Where the pre-registration is silent, the plan pins these choices. Means are exact, so that equal "
        "confidences stay tied. A founder with no confidence is left out of every statistic that uses "
        "confidence, and of the correctness statistic beside it. A resample on which a statistic is "
        "undefined, as an AUC is with a single class, is dropped from its interval and counted.",
    ]
    return Section("Conventions", text)


def _early_mover(result: "ContagionResult") -> Section:
    return _estimates(
        "Early-mover among all claims",
        [
            "Early-mover varies only among the claims of all generations. A claim born in the last "
            "generation survives by definition, which pulls this AUC down."
        ],
        "early_mover_all_claims",
        "Survival AUC among all claims",
        {"Early-mover": result.early_mover_all_claims},
        sql=queries.CLAIMS,
        registered=False,
    )
