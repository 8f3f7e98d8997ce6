# pyright: reportUnknownMemberType=false
"""The figures of the peer-review study."""

from collections import Counter
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import PercentFormatter

from ...schemas.wording import counted
from ..display.drawing import BLUE, GREY, VERMILION, canvas, drawing_of, mark, style
from ..report.charts import FlowBox, ForestRow, flow, forest, undefined
from ..results import Figure
from ..statistics.regression import Estimate
from .describe import Arm
from .result import Labelled, ResultNumbers
from .scores import DEFAULT, HIGH, LOW


def figures(result: ResultNumbers) -> list[Figure]:
    intervals = f"{(1 - result.settings.alpha) * 100:g}% intervals"
    with style():
        made = [
            Figure(
                "dose_registered",
                "Deviation by dose, as registered",
                f"Mean Y with {intervals}, before fixed effects. Y falls with dose even with no "
                f"influence, since a small context's mean and sd are noisier. Dose {DEFAULT}, hollow, is not "
                "randomised. A review is counted if the scores of its context vary.",
                _by_dose(
                    [(arm, arm.registered, arm.registered_benchmark) for arm in result.arms],
                    "Deviation from the context, Y",
                ),
            ),
            Figure(
                "dose_size_corrected",
                "Deviation by dose, size-corrected",
                f"Not registered. Mean Z with {intervals}. With no influence it is the same at every dose, "
                f"if our reviewers are r = {result.settings.noise_ratio:g} times as noisy as the context's. "
                "Both benchmarks assume this.",
                _by_dose(
                    [(arm, arm.size_corrected, arm.size_corrected_benchmark) for arm in result.arms],
                    "Size-corrected, Z (not registered)",
                ),
            ),
            Figure(
                "forest_primary",
                "The primary contrast, by analysis",
                f"Estimates with {intervals}. Below 0, the larger context brings scores closer to its mean. "
                "The size-corrected rows measure Z, and the others Y.",
                _forest(result.primary_estimates(), f"Dose {HIGH} minus dose {LOW}"),
            ),
            Figure(
                "forest_secondary",
                "The secondary outcomes",
                f"Estimates with {intervals}, not adjusted for their number. Each has its own units: "
                "compare it with 0, and not with the others.",
                _forest(result.secondary_estimates(), "Estimate"),
            ),
            Figure(
                "licence_flow",
                "From licence to primary test",
                "A licence that gave no review was not replaced. A review is in the test if one of its "
                "dimensions is.",
                _licences(result),
            ),
            Figure(
                "inflation",
                "Inflation of apparent agreement",
                "The rise in 1/D, where D is the disagreement among a paper's reviews, under the fitted pull "
                "against none. It is a Monte Carlo result on an assumed corpus. Bars span the results at "
                "the two ends of the pull's interval.",
                _inflation(result),
            ),
        ]
        for figure in made:
            mark(figure.drawing, result.simulated, result.sound)
    return made


def _by_dose(arms: Sequence[tuple[Arm, Estimate, float]], outcome: str) -> Drawing:
    if not arms:
        return undefined("no review has a context whose scores vary")
    axes = canvas(bottom=0.7)
    doses, benchmarks = [arm.dose for arm, _, _ in arms], [benchmark for _, _, benchmark in arms]
    axes.plot(doses, benchmarks, "_--", color=VERMILION, linewidth=1.2, markersize=12, label="No influence")
    axes.plot([], [], "o", color=BLUE, label="Observed")
    for arm, mean, _ in arms:
        if mean.estimate is not None:
            _point(axes, arm.dose, mean.estimate, mean.ci, BLUE, "o", hollow=arm.dose == DEFAULT)
    axes.set_xticks(doses, [f"{arm.dose}\n({arm.reviews:,})" for arm, _, _ in arms])
    axes.set(xlabel="Assigned dose (number of reviews)", ylabel=outcome)
    axes.set(xlim=(LOW - 2, HIGH + 2), ylim=(0, axes.get_ylim()[1] * 1.08))
    axes.locator_params(axis="y", nbins=5)
    axes.legend(loc="lower left", ncols=2, reverse=True)
    return drawing_of(axes)


def _point(
    axes: Axes,
    x: float,
    y: float,
    ci: tuple[float, float] | None,
    colour: str,
    marker: str,
    hollow: bool = False,
) -> None:
    if ci:
        axes.plot([x, x], ci, color=colour, linewidth=1.6)
    axes.plot([x], [y], marker, color=colour, markerfacecolor="white" if hollow else colour)


def _forest(estimates: Sequence[Labelled], measure: str) -> Drawing:
    if all(test.estimate is None for _, test, _ in estimates):
        return undefined(estimates[0].estimate.reason)
    rows = [ForestRow(label, test.estimate, test.ci, registered) for label, test, registered in estimates]
    return forest(rows, measure)


def _licences(result: ResultNumbers) -> Drawing:
    statuses = Counter[str]()
    for row in result.licences:
        statuses[row.status] += row.licences
    lost = [(status.replace("_", " "), n) for status, n in statuses.most_common() if status != "submitted"]
    reviews = result.exclusions
    left = reviews.reviews_submitted - reviews.reviews_not_randomised - reviews.reviews_with_empty_context
    excluded = {
        f"dose {DEFAULT}, only described": reviews.reviews_described,
        f"dose {DEFAULT}, no usable context": reviews.reviews_not_randomised - reviews.reviews_described,
        "empty context": reviews.reviews_with_empty_context,
        "singleton or unanimous context": left - reviews.reviews_analysed,
    }
    in_arm = {arm.dose: arm.reviews for arm in result.arms}
    split = f"{in_arm.get(LOW, 0):,} at dose {LOW}, {in_arm.get(HIGH, 0):,} at dose {HIGH}"
    return flow(
        [
            FlowBox(f"{counted(statuses.total(), 'licence')} requested"),
            FlowBox(f"{counted(reviews.reviews_submitted, 'review')} submitted", lost),
            FlowBox(
                f"{reviews.reviews_analysed:,} tested: {split}",
                [loss for loss in excluded.items() if loss[1]],
            ),
        ]
    )


def _inflation(result: ResultNumbers) -> Drawing:
    # Inflation does not depend on the constants of rank_score, so one of each sweep stands for all.
    inflation = {(each.context, each.reviews): each.inflation for each in result.s5_sweep}
    if not inflation:
        return undefined(result.s5.reason)
    panels = sorted({reviews for _, reviews in inflation})
    axes = canvas(left=0.75)
    axes.axhline(0, color=GREY, linewidth=0.9, linestyle=(0, (4, 3)))
    for context, shift, colour, marker in ((DEFAULT, -0.1, VERMILION, "s"), (HIGH, 0.1, BLUE, "o")):
        axes.plot([], [], marker, color=colour, label=f"Contexts of {context}")
        for place, reviews in enumerate(panels):
            found = inflation[context, reviews]
            _point(axes, place + shift, found.estimate, found.ci, colour, marker)
    axes.set_xticks(range(len(panels)), [str(reviews) for reviews in panels])
    axes.set(xlabel="Reviews of each paper", ylabel="Inflation", xlim=(-0.5, len(panels) - 0.5))
    axes.locator_params(axis="y", nbins=5)
    axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))
    axes.legend(loc="upper left")
    return drawing_of(axes)
