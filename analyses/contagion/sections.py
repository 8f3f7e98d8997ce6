"""The contagion result as sections of text and tables, in the order of the pre-registration."""

from collections.abc import Mapping

import polars as pl

from ..results import Section, Table
from . import queries
from .estimates import BootstrapEstimate
from .findings import Findings
from .mixture import Mixture

_FEW_QUESTIONS = 20


def sections(result: Findings) -> list[Section]:
    return [
        _primary(result),
        *(
            [Section("Departures from the published registration", result.departures)]
            if result.departures
            else []
        ),
        _features(result),
        _final_breadth(result),
        _falsehoods(result),
        _popularity(result),
        _descriptives(result),
        _conventions(result),
        _jackknife(result),
        *([_dropped(result)] if result.blocks else []),
        *([_mixture(result.mixture)] if result.mixture else []),
        _early_mover(result),
    ]


def _estimates(
    title: str,
    text: list[str],
    name: str,
    caption: str,
    estimates: Mapping[str, BootstrapEstimate],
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


def _difference(result: Findings) -> BootstrapEstimate:
    primary = result.primary
    return BootstrapEstimate(
        estimate=primary.difference, **primary.model_dump(include=set(BootstrapEstimate.model_fields))
    )


def _primary(result: Findings) -> Section:
    primary = result.primary
    text = [
        "A founder is a claim that was made in generation 0, before any agent had seen another's answer. "
        "The registered prediction, P-S3, is that among founders AUC(survived ~ confidence) minus "
        "AUC(survived ~ correctness) has an interval above 0. It is falsified if the interval includes 0 or "
        "lies below it.",
        f"Founders left out of both AUCs for want of a confidence: "
        f"{result.descriptives.founders_without_confidence}.",
    ]
    if primary.ci and result.n_questions < _FEW_QUESTIONS:
        text.append(
            f"With fewer than {_FEW_QUESTIONS} questions, a percentile interval tends to be too narrow."
        )
    rows = {
        "Confidence": result.features.confidence,
        "Correctness": result.correctness,
        "Difference": _difference(result),
    }
    return _estimates("Primary: confidence against correctness", text, "primary", "Survival AUC", rows)


def _features(result: Findings) -> Section:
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


def _final_breadth(result: Findings) -> Section:
    text = ["Final breadth is the number of agents that assert a founder claim in the last generation."]
    breadth = result.final_breadth
    rows = {
        "Confidence": breadth.fitness,
        "Correctness": breadth.correctness,
        "Difference": breadth.difference,
    }
    return _estimates("Secondary: final breadth", text, "final_breadth", "Spearman's correlation", rows)


def _falsehoods(result: Findings) -> Section:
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


def _popularity(result: Findings) -> Section:
    return _estimates(
        "Secondary: the initial-popularity control",
        ["A founder with a single first asserter cannot owe its survival to initial popularity."],
        "single_asserter",
        "Survival AUC among single-asserter founders",
        {"Confidence": result.single_asserter},
        sql=f"{queries.FOUNDERS} AND intro_breadth = 1",
    )


def _descriptives(result: Findings) -> Section:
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


def _conventions(result: Findings) -> Section:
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


def _jackknife(result: Findings) -> Section:
    text = (
        "The percentile interval is a little too narrow, so it supports P-S3 falsely a little more often "
        "than its level promises. The jackknife leaves out one question at a time, and uses the t "
        "distribution with n − 1 degrees of freedom. "
    )
    if (ci := result.primary.jackknife_ci) and (registered := result.primary.ci):
        level = result.conventions.level
        text += f"Its {level * 100:g}% interval for the difference is [{ci[0]:+.3f}, {ci[1]:+.3f}]."
        if (ci[0] > 0) != (registered[0] > 0):
            text += " Only one of the two intervals lies above 0. The registered one decides the verdict."
    else:
        text += "It has no interval here, because the difference is undefined once a question is left out."
    return Section("The jackknife interval", [text], registered=False)


def _dropped(result: Findings) -> Section:
    text = [
        "One blocked or refused reply drops its whole question. The agents of a generation are called "
        "together, so one dropped question can have several blocked calls. Generations count from 0."
    ]
    rows = pl.DataFrame(
        [block.model_dump() for block in result.blocks], schema_overrides={"generation": pl.Int64}
    )
    blocks = Table("dropped", "Where each dropped question ended", rows, queries.BLOCKS)
    if result.with_dropped is None:
        text.append(
            "No dropped question completed a generation after its first, so none of their founders had the "
            "chance to survive or die out, and there is nothing to add to the result."
        )
        return Section("Dropped questions", text, [blocks], registered=False)
    added = sum(block.complete_generations >= 2 for block in result.blocks)
    text.append(
        f"The second row below adds the dropped questions that completed at least two generations ({added} "
        f"of {len(result.blocks)}). There a founder survived if it was asserted in the last complete "
        "generation, so it had less time to die out."
    )
    estimates = {"Completed questions": _difference(result), "With dropped questions": result.with_dropped}
    caption = "AUC of confidence minus AUC of correctness"
    sql = f"{queries.FOUNDERS} UNION ALL FROM claims_of('dropped') WHERE intro_generation = 0"
    section = _estimates("Dropped questions", text, "with_dropped", caption, estimates, sql=sql)
    return Section(section.title, section.text, [blocks, *section.tables], registered=False)


def _mixture(mixture: Mixture) -> Section:
    text = [
        "The registration leaves mixed populations to future work, so this section is exploratory. A founder "
        "counts for each model that asserted it in generation 0.",
        "An answer that an agent saw counts as repeated if the agent then made the same claim. It may have "
        "known a true claim by itself, so the wrong claims are the better sign of adoption.",
    ]
    survival, adoption = (
        [
            {
                **row.model_dump(exclude={"ci"}),
                "ci_low": row.ci and row.ci[0],
                "ci_high": row.ci and row.ci[1],
            }
            for row in rows
        ]
        for rows in (mixture.survival, mixture.adoption)
    )
    tables = [
        Table(name, title, pl.DataFrame(rows, infer_schema_length=None), sql, computed=True)
        for name, title, rows, sql in (
            ("survival_by_model", "Whose founders survive", survival, queries.ANSWERS),
            ("adoption_by_model", "Who repeats whose answers", adoption, queries.EXPOSURES),
        )
        if rows
    ]
    return Section("Models in a mixed population", text, tables, registered=False)


def _early_mover(result: Findings) -> Section:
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
