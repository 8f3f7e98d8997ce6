# pyright: reportUnknownMemberType=false
"""The kinds of chart that more than one figure uses."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.patches import Rectangle

from ...ledger.terminal import printable
from .drawing import BLUE, GREY, INK, NARROW, PALE, RULE, WIDE, canvas, drawing_of, sheet

_LINE = 0.17
"""Inches from one line of text to the next."""


class Step(NamedTuple):
    """A box of a flow, and what was lost on the way from the box before."""

    text: str
    losses: Sequence[tuple[str, int]] = ()


class Row(NamedTuple):
    """A line of a forest plot."""

    label: str
    estimate: float | None
    ci: tuple[float, float] | None
    registered: bool = True


def flow(steps: Sequence[Step]) -> Drawing:
    """Boxes from top to bottom, with each loss branching off to the side."""
    box, spine = 0.38, 0.5
    branches = [
        [textwrap.wrap(printable(label), 40, max_lines=3) for label, _ in step.losses] for step in steps[1:]
    ]
    gaps = [0.34 + sum(len(lines) * _LINE + 0.07 for lines in branch) for branch in branches]
    axes = sheet(NARROW, len(steps) * box + sum(gaps) + 0.1)
    top = 0.05
    for index, step in enumerate(steps):
        if index:
            y = top + 0.26
            for lines, (_, count) in zip(branches[index - 1], step.losses, strict=True):
                axes.plot([spine, spine + 0.22], [y, y], color=GREY, linewidth=0.9)
                axes.text(spine + 0.75, y, f"{count:,}", ha="right", va="center", weight="bold")
                for line in lines:
                    axes.text(spine + 0.85, y, line, va="center")
                    y += _LINE
                y += 0.07
            axes.plot([spine, spine], [top, top + gaps[index - 1] - 0.05], color=GREY, linewidth=0.9)
            top += gaps[index - 1]
            axes.plot([spine], [top - 0.05], marker="v", markersize=5, color=GREY)
        fill, edge = ("#e3f0f8", BLUE) if index == len(steps) - 1 else (PALE, RULE)
        axes.add_patch(
            Rectangle((0.03, top), NARROW - 0.09, box, facecolor=fill, edgecolor=edge, linewidth=0.9)
        )
        axes.text(0.17, top + box / 2, printable(step.text), va="center", size=9.5)
        top += box
    return drawing_of(axes)


def forest(rows: Sequence[Row], measure: str, *, null: float = 0, wide: bool = False) -> Drawing:
    """Estimates with their intervals. A hollow point is not registered. A wide plot also gives the numbers."""
    height = max(3.2, 0.85 + 0.28 * len(rows))
    axes = canvas(WIDE, height, left=3.1) if wide else canvas(NARROW, height, left=1.5)
    if wide:
        left, bottom, width, tall = axes.get_position().bounds
        axes.set_position((left, bottom, width - 1.85 / WIDE, tall))
    axes.axvline(null, color=GREY, linewidth=0.9, linestyle=(0, (4, 3)))
    beside = axes.get_yaxis_transform()
    for y, row in enumerate(rows):
        if row.estimate is None:
            axes.text(
                0.02, y, "undefined", transform=beside, va="center", color=GREY, backgroundcolor="white"
            )
            continue
        if row.ci:
            axes.plot(row.ci, [y, y], color=BLUE, linewidth=1.6)
        axes.plot([row.estimate], [y], "o", color=BLUE, markerfacecolor=BLUE if row.registered else "white")
        if wide:
            axes.text(1.03, y, with_interval(row.estimate, row.ci), transform=beside, va="center", size=8.5)
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=measure)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y", color=PALE, linewidth=0.8)
    axes.locator_params(axis="x", nbins=5)
    return drawing_of(axes)


def with_interval(estimate: float, ci: tuple[float, float] | None) -> str:
    text = f"{estimate:+.3f}" + (f" [{ci[0]:+.3f}, {ci[1]:+.3f}]" if ci else ", no interval")
    return text.replace("-", "−")


def undefined(reason: str | None) -> Drawing:
    """What stands in for a chart that the data cannot give."""
    axes: Axes = sheet(NARROW, 1.2)
    axes.add_patch(Rectangle((0.03, 0.03), NARROW - 0.09, 1.14, facecolor=PALE, edgecolor="none"))
    text = textwrap.fill(f"Undefined: {printable(reason or 'there are no data')}.", 52)
    axes.text(NARROW / 2, 0.6, text, ha="center", va="center", color=INK)
    return drawing_of(axes)
