# pyright: reportUnknownMemberType=false
"""The figures of a declared experiment."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import polars as pl
from matplotlib.figure import Figure as Drawing

from ...schemas.experiment.plan import ExperimentPlan
from ...schemas.wording import clip, printable
from ..display.drawing import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PURPLE,
    SKY,
    VERMILION,
    canvas,
    drawing_of,
    mark,
    style,
)
from ..report.charts import ForestRow, forest, undefined
from ..results import Figure
from .estimates import CellMean, Tested
from .findings import ExperimentFindings
from .wording import level

_MOST_ROWS = 24
_MOST_DOTS = 300
_NAMED_ITEMS = 30
_COLOURS, _MARKERS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK), "osD^v<>P"


def figures(result: ExperimentFindings) -> list[Figure]:
    with style():
        made = [_forest(result, tested) for tested in result.hypotheses]
        made += [
            _means(result.plan, outcome, [cell for cell in result.means if cell.outcome == outcome])
            for outcome in result.plan.outcomes
        ]
        for tested in result.hypotheses:
            own = result.item_effects.filter(hypothesis=tested.name).sort("effect", "item")
            made += [_items(result.plan, tested, own)] if own.height > 1 else []
        for figure in made:
            mark(figure.drawing, result.simulated, result.sound)
    return made


def _label(text: str, width: int) -> str:
    return clip(printable(text), width)


def _left_out(rows: int) -> str:
    return f" The first {_MOST_ROWS} of {rows:,} rows are drawn; the tables have all." * (rows > _MOST_ROWS)


def _forest(result: ExperimentFindings, tested: Tested) -> Figure:
    hypothesis = result.plan.hypotheses[tested.name]
    rows = [ForestRow(_label(f"{tested.name}, as registered", 30), tested.estimate, tested.ci)]
    for factor, found in (("Model", result.by_model), ("Paraphrase", result.by_paraphrase)):
        rows += [
            ForestRow(_label(f"{factor} {each.level}", 30), each.estimate, each.ci, registered=False)
            for each in found
            if each.name == tested.name
        ]
    return Figure(
        f"forest_{list(result.plan.hypotheses).index(tested.name) + 1}",
        f"{tested.name}: {hypothesis.text or hypothesis.comparison}",
        f"The contrast of {hypothesis.outcome} ({hypothesis.comparison}), with {level(result.plan)} "
        "intervals. The upright line is no effect."
        + " The hollow points are exploratory." * (len(rows) > 1)
        + _left_out(len(rows)),
        forest(rows[:_MOST_ROWS], _label(f"Contrast of {hypothesis.outcome}", 34)),
    )


def _means(plan: ExperimentPlan, outcome: str, cells: Sequence[CellMean]) -> Figure:
    factors = [factor for factor in plan.levels if factor != "model"] or list(plan.levels)
    rows = [tuple(condition.values()) for condition in plan.conditions(factors)]
    known = [cell for cell in cells if cell.estimate is not None]
    return Figure(
        f"means_{outcome}",
        f"Mean {outcome} in each condition",
        f"Means{' by ' * bool(factors)}{', '.join(factors)}, with {level(plan)} intervals."
        + _left_out(len(rows)),
        _dots(plan, outcome, factors, rows[:_MOST_ROWS], known)
        if known
        else undefined("no trial gave a value"),
    )


def _dots(
    plan: ExperimentPlan,
    outcome: str,
    factors: Sequence[str],
    rows: Sequence[tuple[str, ...]],
    cells: Sequence[CellMean],
) -> Drawing:
    """A row for each condition, and in it a mark for each model."""
    models = [None] if "model" in factors or len(plan.models) < 2 else list(plan.models)
    labels = [_label(", ".join(row) or "all", 26) for row in rows]
    legend = 0.2 * -(-len(models) // 2) * (len(models) > 1)
    height = max(2.4, 0.85 + legend + len(rows) * (0.2 + 0.1 * len(models)))
    axes = canvas(height, left=0.25 + 0.075 * max(map(len, labels)), bottom=0.55 + legend)
    for place, (model, colour, marker) in enumerate(zip(models, cycle(_COLOURS), cycle(_MARKERS))):
        offset = 0.6 * ((place + 0.5) / len(models) - 0.5)
        for cell in cells:
            row = tuple(cell.condition[factor] for factor in factors)
            if row in rows and model in (None, cell.condition.get("model")):
                y = rows.index(row) + offset
                axes.plot(cell.ci or [], [y, y] if cell.ci else [], color=colour, linewidth=1.5)
                axes.plot([cell.estimate or 0], [y], marker, color=colour, markersize=5)
        axes.plot([], [], marker, color=colour, markersize=5, label=" " + _label(model or "", 22))
    for row in range(0, len(rows), 2):
        axes.axhspan(row - 0.5, row + 0.5, color=PALE, linewidth=0, zorder=0)
    axes.set_yticks(range(len(rows)), labels)
    axes.tick_params(axis="y", length=0)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=_label(f"Mean {outcome}", 40))
    axes.locator_params(axis="x", nbins=5)
    if legend:
        drawing_of(axes).legend(loc="lower center", ncols=2, borderaxespad=0.1, handletextpad=0)
    return drawing_of(axes)


def _items(plan: ExperimentPlan, tested: Tested, own: pl.DataFrame) -> Figure:
    hypothesis, count = plan.hypotheses[tested.name], own.height
    ranks = np.unique(np.linspace(0, count - 1, _MOST_DOTS).round().astype(int))
    labels = [_label(item, 20) for item in own["item"]] if count <= _NAMED_ITEMS else []
    axes = canvas(
        max(3.2, 0.9 + 0.15 * len(labels)), left=max(0.65, 0.25 + 0.07 * max(map(len, labels), default=0))
    )
    if tested.ci:
        axes.axvspan(*tested.ci, color="#cfe4f2", linewidth=0)
    if tested.estimate is not None:
        axes.axvline(tested.estimate, color=BLUE, linewidth=1.2)
    axes.axvline(0, color=GREY, linewidth=0.9, linestyle=(0, (4, 3)))
    axes.plot(own["effect"].to_numpy()[ranks], ranks + 1, "o", color=INK, markersize=3.5 if labels else 2)
    if labels:
        axes.set_yticks(range(1, count + 1), labels, size=8)
    axes.set(
        xlabel=_label(f"Contrast of {hypothesis.outcome}", 40), ylabel="" if labels else "Items, in order"
    )
    axes.locator_params(axis="x", nbins=5)
    return Figure(
        f"items_{list(plan.hypotheses).index(tested.name) + 1}",
        f"{tested.name}: the effect for each item",
        f"The contrast ({hypothesis.comparison}) within each of the {count:,} items that have a value "
        "in all of its conditions. Their scatter includes the noise of the trials. The solid line and the "
        f"band are the registered estimate and its {level(plan)} interval."
        + f" {_MOST_DOTS} items at even ranks are drawn."
        * (count > _MOST_DOTS),
        drawing_of(axes),
    )
