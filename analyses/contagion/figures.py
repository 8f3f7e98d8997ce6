# pyright: reportUnknownMemberType=false
"""The figures of the contagion study."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import MaxNLocator

from ..display.drawing import BLUE, GREY, INK, RULE, VERMILION, canvas, drawing_of, mark, style
from ..report.charts import ForestRow, forest, undefined, with_interval
from ..results import Figure
from ..statistics.arrays import Floats
from .findings import Findings
from .grid_data import short
from .grids import grids
from .mixture import Mixture

_MOST_ROWS = 25
_MORE_ROWS = f" The first {_MOST_ROWS} rows are drawn, and the table has them all."


def figures(result: Findings) -> list[Figure]:
    level = f"{result.conventions.level * 100:g}%"
    with style():
        made = [
            Figure(
                "bootstrap",
                "Bootstrap of the primary contrast",
                f"The difference on {len(result.samples):,} resamples of the questions. The bar above is the "
                f"estimate with its {level} interval. P-S3 is supported only if all of the bar lies above 0.",
                _bootstrap(result),
            ),
            Figure(
                "roc",
                "ROC curves for a founder's survival",
                f"Among the {result.founders.height:,} founders with a stated confidence. Correctness is "
                "yes or no, so its curve has one corner. The diagonal is chance.",
                _roc(result),
            ),
            Figure(
                "aucs",
                "Survival AUC of each predictor",
                f"Estimates among founders, with {level} intervals. The upright line, at 0.5, is chance.",
                _aucs(result),
            ),
            Figure(
                "claims_by_generation",
                "Distinct claims by generation",
                f"The mean over the {result.n_questions:,} completed questions. At 1, all agents agree.",
                _by_generation(result.by_generation),
            ),
            *(_mixture(result.mixture, level) if result.mixture else ()),
            grids(result),
        ]
        for figure in made:
            mark(figure.drawing, result.simulated, result.sound)
    return made


def roc_curve(founders: pl.DataFrame, score: str) -> tuple[Floats, Floats]:
    """The false and true positive rates at each threshold. Ties move together, so its area is the AUC."""
    survived = pl.col("survived")
    steps = founders.group_by(score).agg(hits=survived.sum(), misses=(~survived).sum())
    totals = steps.sort(score, descending=True).select("misses", "hits").to_numpy().cumsum(axis=0)
    rates = np.vstack([[0, 0], totals / totals[-1]])
    return rates[:, 0], rates[:, 1]


def _bootstrap(result: Findings) -> Drawing:
    primary = result.primary
    if primary.ci is None or primary.difference is None:
        return undefined(primary.reason)
    axes = canvas()
    least, most = min(result.samples.min(), 0), max(result.samples.max(), 0)
    counts, edges = np.histogram(result.samples, bins=50, range=(least - 0.02, most + 0.02))
    axes.stairs(counts, edges, fill=True, color="#a9cfe6")
    tallest = float(counts.max())
    axes.plot([0, 0], [0, 1.2 * tallest], color=GREY, linewidth=0.9, linestyle=(0, (4, 3)))
    axes.plot(primary.ci, [1.1 * tallest] * 2, color=BLUE, linewidth=2, marker="|", markersize=7)
    axes.plot([primary.difference], [1.1 * tallest], "o", color=BLUE)
    place = float((primary.difference - edges[0]) / (edges[-1] - edges[0]))
    label = with_interval(primary.difference, primary.ci)
    axes.text(min(max(place, 0.27), 0.73), 0.94, label, transform=axes.transAxes, ha="center", color=INK)
    axes.set(xlabel="AUC of confidence − AUC of correctness", ylabel="Resamples", ylim=(0, 1.32 * tallest))
    axes.locator_params(nbins=5)
    return drawing_of(axes)


def _roc(result: Findings) -> Drawing:
    if result.primary.difference is None:
        return undefined(result.primary.reason)
    axes = canvas()
    axes.plot([0, 1], [0, 1], color=RULE, linewidth=0.9)
    curves = [
        ("intro_confidence", "Confidence", result.primary.auc_confidence, BLUE, "-"),
        ("correct", "Correctness", result.primary.auc_correctness, VERMILION, "--"),
        ("composite", "Composite", result.composite.fitness.estimate, INK, ":"),
    ]
    for score, name, auc, colour, dashes in curves:
        curve = roc_curve(result.founders, score)
        axes.plot(*curve, dashes, color=colour, linewidth=1.7, label=f"{name}, AUC {auc:.3f}", clip_on=False)
    axes.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="lower right", frameon=True, edgecolor="none")
    return drawing_of(axes)


def _aucs(result: Findings) -> Drawing:
    estimates = {
        "Confidence": result.features.confidence,
        "Correctness": result.correctness,
        "Composite": result.composite.fitness,
        "Length": result.features.length,
        "Early-mover": result.features.early_mover,
        "Confidence, single asserters": result.single_asserter,
    }
    rows = [ForestRow(label, found.estimate, found.ci) for label, found in estimates.items()]
    return forest(rows, "Survival AUC", null=0.5) if result.claims.height else undefined("there is no claim")


def _mixture(mixture: Mixture, level: str) -> list[Figure]:
    # Two models' names do not fit on one line, so the figures number them.
    names = {row.model for row in mixture.survival}.union(
        *((row.source, row.adopter) for row in mixture.adoption)
    )
    number = {name: place for place, name in enumerate(sorted(names), start=1)}
    key = "".join(f" Model {place} is {short(name, 80)}." for name, place in number.items())
    survival = [
        ForestRow(
            f"Model {number[row.model]}, {row.claims} founders", row.survival_rate, row.ci, registered=False
        )
        for row in mixture.survival[:_MOST_ROWS]
    ]
    adoption = [
        ForestRow(
            f"Model {number[row.adopter]} saw model {number[row.source]}",
            row.wrong_rate,
            row.ci,
            registered=False,
        )
        for row in mixture.adoption[:_MOST_ROWS]
    ]
    return [
        Figure(
            "survival_by_model",
            "Whose founders survive",
            f"Not registered. The share of each model's founders that survived, with {level} intervals.{key}"
            + _MORE_ROWS * (len(mixture.survival) > _MOST_ROWS),
            forest(survival, "Share surviving") if survival else undefined("there is no founder"),
        ),
        Figure(
            "adoption_by_model",
            "Who repeats whose wrong answers",
            "Not registered. Of the wrong answers that agents of one model saw from another, the share that "
            f"they then gave themselves, with {level} intervals.{key}"
            + _MORE_ROWS
            * (len(mixture.adoption) > _MOST_ROWS),
            forest(adoption, "Share repeated") if adoption else undefined("no answer was shown"),
        ),
    ]


def _by_generation(means: pl.DataFrame) -> Drawing:
    if means.is_empty():
        return undefined("no question was completed")
    axes = canvas()
    generations, claims = means["generation"].to_list(), means["mean_claims"].to_list()
    axes.plot(generations, claims, "o-", color=BLUE, linewidth=1.7, markersize=5)
    for index in range(len(claims)) if len(claims) <= 8 else (0, -1):
        point = (generations[index], claims[index])
        axes.annotate(f"{point[1]:.2f}", point, xytext=(0, 8), textcoords="offset points", ha="center")
    axes.set(xlabel="Generation", ylabel="Distinct claims per question", ylim=(0, max(1, *claims) * 1.2))
    axes.margins(x=0.08)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return drawing_of(axes)
