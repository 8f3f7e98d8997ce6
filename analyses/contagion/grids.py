# pyright: reportUnknownMemberType=false
"""For each question, a grid of agents by generation: who saw whom, who said what, and what was true."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure as Drawing

from ...schemas.errors import InputError
from ..display import drawing as ink
from ..report.charts import undefined
from ..results import Explorer, Figure
from .findings import Findings
from .grid_data import FILLS, Grid, pack, read_grids, short

_DARK_FILLS = (ink.BLUE, ink.GREEN, ink.VERMILION)
_ACROSS, _LISTED = 3, 7
_MOST_TURNS = 2500
_KEY = (
    "Each mark is one agent's claim in one generation. Blue squares are true claims, circles are wrong "
    "ones, and an empty mark is an abstention. A line runs from each answer that was shown to the agent that "
    "saw it, and has the claim's colour if the agent then made that claim."
)


def grids(result: Findings, task_ids: Sequence[str] = ()) -> Figure:
    """A drawing of the named questions (or the first three with rival claims), and an explorer of all."""
    found = read_grids(result)
    if unknown := [task_id for task_id in task_ids if task_id not in found]:
        raise InputError(f"{unknown[0]!r} is not a completed question of this study.")
    title = "Who saw whom, question by question"
    if not found:
        return Figure("grids", title, _KEY, undefined("no question was completed"))
    rivals_first = sorted(found.values(), key=lambda grid: len(grid.claims) < 2)
    chosen = [found[task_id] for task_id in task_ids] or rivals_first[:_ACROSS]
    generations, agents = (max(key[i] for grid in found.values() for key in grid.turns) + 1 for i in (0, 1))
    if not 0 < generations * agents <= _MOST_TURNS:
        size = f"{agents:,} agents by {generations:,} generations"
        return Figure("grids", title, _KEY, undefined(f"a grid of {size} cannot be drawn legibly"))
    with ink.style():
        drawing = _draw(chosen, generations, agents)
        ink.mark(drawing, result.simulated, result.sound)
    packed, left_out = pack(list(found.values()), generations, agents)
    data = {
        "agents": agents,
        "generations": generations,
        "fills": [[fill, _lettering(fill)] for fill in FILLS],
        "marks": " · ".join(ink.warning_words(result.simulated, result.sound)),
        "questions": packed,
    }
    script, style = (Path(__file__).with_suffix(end).read_text(encoding="utf-8") for end in (".js", ".css"))
    which = "" if task_ids else "The first questions of the battery, taking those with rival claims first. "
    return Figure("grids", title, which + _KEY, drawing, Explorer(script, data, _KEY + left_out, style))


def _lettering(fill: str) -> str:
    return "#ffffff" if fill in _DARK_FILLS else ink.INK


def _letter(claim: int) -> str:
    return chr(ord("A") + claim) if claim < 26 else str(claim + 1)


def _draw(chosen: Sequence[Grid], generations: int, agents: int) -> Drawing:
    width, tall = ink.WIDE / _ACROSS, min(0.27 * agents, 3.2)
    height = 1.3 + tall + 0.17 * min(_LISTED + 1, max(len(grid.claims) for grid in chosen)) + 0.1
    axes = ink.sheet(ink.WIDE, height * -(-len(chosen) // _ACROSS))
    for index, grid in enumerate(chosen):
        left, top = width * (index % _ACROSS), height * (index // _ACROSS)
        axes.text(left + 0.05, top + 0.12, short(grid.task_id, 30), size=7.5, color=ink.GREY)
        lines = textwrap.wrap(short(grid.question, 200), 40, max_lines=3, placeholder="…")
        for row, line in enumerate([*lines, f"Answer: {short(grid.answer, 30)}"]):
            axes.text(left + 0.05, top + 0.3 + 0.14 * row, line, size=8)
        _draw_turns(axes, grid, (left + 0.42, top + 1.15), ((width - 0.6) / generations, tall / agents))
        _draw_claims(axes, grid, left + 0.14, top + 1.32 + tall)
    return ink.drawing_of(axes)


def _draw_turns(axes: Axes, grid: Grid, corner: tuple[float, float], step: tuple[float, float]) -> None:
    def at(generation: int, agent: int) -> tuple[float, float]:
        return corner[0] + (generation + 0.35) * step[0], corner[1] + (agent + 0.5) * step[1]

    seen = [
        ((at(g - 1, other), at(g, a)), turn.claim if turn.claim == grid.turns[g - 1, other].claim else None)
        for (g, a), turn in grid.turns.items()
        for other in turn.shown
        if (g - 1, other) in grid.turns
    ]
    seen.sort(key=lambda line: line[1] is not None)
    colours = [ink.RULE if claim is None else FILLS[grid.claims[claim].fill] for _, claim in seen]
    axes.add_collection(
        LineCollection([line for line, _ in seen], colors=colours, linewidths=0.7), autolim=False
    )
    size = min(13.5, 0.72 * 72 * min(step))
    for claim in {turn.claim: None for turn in grid.turns.values()}:
        _draw_marks(
            axes, grid, claim, [at(*key) for key, turn in grid.turns.items() if turn.claim == claim], size
        )
    small: Any = {"size": 7, "color": ink.GREY, "ha": "center", "va": "center"}
    axes.text(corner[0] - 0.37, corner[1] - 0.22, "Generations across, agents down", size=7, color=ink.GREY)
    if size >= 8:
        for g in sorted({g for g, _ in grid.turns}):
            axes.text(at(g, 0)[0], corner[1] - 0.05, str(g), **small)
        for a in sorted({a for _, a in grid.turns}):
            axes.text(corner[0] - 0.17, at(0, a)[1], str(a), **small)


def _draw_marks(
    axes: Axes, grid: Grid, place: int | None, points: Sequence[tuple[float, float]], size: float
) -> None:
    xs, ys = zip(*points, strict=True)
    if place is None:
        axes.plot(xs, ys, "o", markersize=size, color=ink.GREY, markerfacecolor="white", zorder=3)
        return
    claim = grid.claims[place]
    fill = FILLS[claim.fill]
    axes.plot(xs, ys, "s" if claim.correct else "o", markersize=size - claim.correct, color=fill, zorder=3)
    for x, y in points if size >= 8 else ():
        axes.text(
            x, y, _letter(place), size=7, ha="center", va="center_baseline", color=_lettering(fill), zorder=4
        )


def _draw_claims(axes: Axes, grid: Grid, left: float, top: float) -> None:
    for place, claim in enumerate(grid.claims[:_LISTED]):
        _draw_marks(axes, grid, place, [(left, top + 0.17 * place)], 10)
        text = short(claim.text, 26) + " (true)" * claim.correct
        axes.text(left + 0.14, top + 0.17 * place, text, size=8, va="center")
    if more := len(grid.claims[_LISTED:]):
        axes.text(left + 0.14, top + 0.17 * _LISTED, f"and {more} more", size=8, va="center", color=ink.GREY)
