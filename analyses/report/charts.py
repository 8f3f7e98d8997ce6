# pyright: reportUnknownMemberType=false
"""The kinds of chart that more than one figure uses."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure as Drawing
from matplotlib.patches import Rectangle

from ...schemas.wording import clip, printable
from ..display.drawing import BLUE, GREY, INK, NARROW, PALE, RULE, canvas, drawing_of, sheet, style
from ..display.text import number
from ..statistics.clustered import Effect

_LINE = 0.17
"""Inches from one line of text to the next."""


class FlowBox(NamedTuple):
    """A box of a flow, and what was lost on the way from the box before."""

    text: str
    losses: Sequence[tuple[str, int]] = ()


class ForestRow(NamedTuple):
    """A line of a forest plot."""

    label: str
    estimate: float | None
    ci: tuple[float, float] | None
    registered: bool = True


def flow(steps: Sequence[FlowBox]) -> Drawing:
    """Boxes from top to bottom, with each loss branching off to the side."""
    box, spine = 0.38, 0.5
    branches = [
        [textwrap.wrap(printable(label), 40, max_lines=3) for label, _ in step.losses] for step in steps[1:]
    ]
    gaps = [0.34 + sum(len(lines) * _LINE + 0.07 for lines in branch) for branch in branches]
    axes = sheet(NARROW, len(steps) * box + sum(gaps) + 0.1)
    most = max((count for step in steps for _, count in step.losses), default=0)
    top, counts_end = 0.05, spine + 0.3 + 0.09 * len(f"{most:,}")
    for index, step in enumerate(steps):
        if index:
            y = top + 0.26
            for lines, (_, count) in zip(branches[index - 1], step.losses, strict=True):
                axes.plot([spine, spine + 0.22], [y, y], color=GREY, linewidth=0.9)
                axes.text(counts_end, y, f"{count:,}", ha="right", va="center", weight="bold")
                for line in lines:
                    axes.text(counts_end + 0.1, y, line, va="center")
                    y += _LINE
                y += 0.07
            axes.plot([spine, spine], [top, top + gaps[index - 1] - 0.05], color=GREY, linewidth=0.9)
            top += gaps[index - 1]
            axes.plot([spine], [top - 0.05], marker="v", markersize=5, color=GREY)
        fill, edge = ("#e3f0f8", BLUE) if index == len(steps) - 1 else (PALE, RULE)
        axes.add_patch(
            Rectangle((0.03, top), NARROW - 0.09, box, facecolor=fill, edgecolor=edge, linewidth=0.9)
        )
        axes.text(0.17, top + box / 2, clip(printable(step.text), 52), va="center", size=9.5)
        top += box
    return drawing_of(axes)


def forest(rows: Sequence[ForestRow], measure: str, *, null: float = 0) -> Drawing:
    """Estimates with their intervals, each under its name and numbers so that the plot fits a phone."""
    hollow = any(not row.registered for row in rows)
    axes = canvas(height=max(3.2, 0.85 + 0.44 * len(rows)), left=0.16)
    across = axes.get_yaxis_transform()
    places = range(len(rows))
    axes.hlines(places, 0, 1, transform=across, color=PALE, linewidth=7)
    axes.vlines(
        [null] * len(rows), [y - 0.15 for y in places], [y + 0.15 for y in places], color=INK, linewidth=0.9
    )
    for y, row in enumerate(rows):
        numbers = "undefined" if row.estimate is None else with_interval(row.estimate, row.ci)
        axes.text(0, y - 0.23, row.label, transform=across, size=8.5)
        axes.text(1, y - 0.23, numbers, transform=across, ha="right", size=7.5, color=GREY)
        if row.estimate is not None:
            axes.plot(row.ci or [], [y, y] if row.ci else [], color=BLUE, linewidth=1.6)
            axes.plot(
                [row.estimate], [y], "o", color=BLUE, markerfacecolor=BLUE if row.registered else "white"
            )
    axes.set(ylim=(len(rows) - 0.55, -0.65), xlabel=measure + " (hollow: not registered)" * hollow, yticks=[])
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)
    return drawing_of(axes)


def forest_plot(effects: Mapping[str, Effect], measure: str) -> Drawing:
    """A forest plot of what `contrast` or `slope` returned, by label. `measure` names the axis."""
    with style():
        return forest(
            [ForestRow(printable(label), e.estimate, e.ci) for label, e in effects.items()], measure
        )


def with_interval(estimate: float, ci: tuple[float, float] | None) -> str:
    text = number(estimate) + (f" [{number(ci[0])}, {number(ci[1])}]" if ci else ", no interval")
    return text.replace("-", "−")


def undefined(reason: str | None) -> Drawing:
    """What stands in for a chart that the data cannot give."""
    axes = sheet(NARROW, 1.2)
    axes.add_patch(Rectangle((0.03, 0.03), NARROW - 0.09, 1.14, facecolor=PALE, edgecolor="none"))
    text = textwrap.fill(f"Undefined: {printable(reason or 'there are no data')}.", 52)
    axes.text(NARROW / 2, 0.6, text, ha="center", va="center", color=INK)
    return drawing_of(axes)
