# pyright: reportUnknownMemberType=false
"""For each question, a grid of agents by generation: who saw whom, who said what, and what was true."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure as Drawing

from ...ledger.terminal import printable
from ...schemas.errors import InputError
from ..report import drawing as ink
from ..report.charts import undefined
from ..report.markup import clip, script_data
from ..results import Explorer, Figure

if TYPE_CHECKING:
    from .result import ContagionResult

_TRUE_COLOURS = (ink.BLUE, ink.SKY)
_WRONG_COLOURS = (ink.ORANGE, ink.PURPLE, ink.YELLOW, ink.GREEN, ink.VERMILION)
_FILLS = (*_TRUE_COLOURS, *_WRONG_COLOURS, "#bfdff2", ink.RULE)
_DARK_FILLS = (ink.BLUE, ink.GREEN, ink.VERMILION)
_DATA_BYTES = 2_600_000
_ACROSS, _LISTED = 3, 7
_KEY = (
    "Each mark is one agent's claim in one generation. Blue squares are true claims, circles are wrong ones, and "
    "an empty mark is an abstention. A line runs from each answer that was shown to the agent that saw it, and "
    "has the claim's colour if the agent then made that claim."
)


class Claim(NamedTuple):
    text: str
    correct: bool
    fill: int
    """Its place in the palette."""


class Turn(NamedTuple):
    claim: int | None
    """Its place among the question's claims. None for an abstention."""
    confidence: float | None
    shown: Sequence[int]


class Grid(NamedTuple):
    task_id: str
    question: str
    answer: str
    claims: list[Claim]
    """In the order in which they were first made."""
    turns: dict[tuple[int, int], Turn]
    """By generation and agent."""


def grids(result: "ContagionResult", task_ids: Sequence[str] = ()) -> Figure:
    """A drawing of the named questions or of the first three with rival claims, and an explorer of them all."""
    found = _read(result)
    if unknown := [task_id for task_id in task_ids if task_id not in found]:
        raise InputError(f"{unknown[0]!r} is not a completed question of this study.")
    title = "Who saw whom, question by question"
    if not found:
        return Figure("grids", title, _KEY, undefined("no question was completed"))
    rivals_first = sorted(found.values(), key=lambda grid: len(grid.claims) < 2)
    chosen = [found[task_id] for task_id in task_ids] or rivals_first[:_ACROSS]
    generations, agents = (max(key[i] for grid in found.values() for key in grid.turns) + 1 for i in (0, 1))
    with ink.style():
        drawing = _draw(chosen, generations, agents)
        ink.mark(drawing, result.simulated, result.sound)
    packed, left_out = _pack(list(found.values()), generations, agents)
    data = {
        "agents": agents,
        "generations": generations,
        "fills": [[fill, _lettering(fill)] for fill in _FILLS],
        "marks": " · ".join(ink.warning_words(result.simulated, result.sound)),
        "questions": packed,
    }
    script, style = (Path(__file__).with_suffix(end).read_text(encoding="utf-8") for end in (".js", ".css"))
    which = "" if task_ids else "The first questions of the battery, taking those with rival claims first. "
    return Figure("grids", title, which + _KEY, drawing, Explorer(script, data, _KEY + left_out, style))


def _read(result: "ContagionResult") -> dict[str, Grid]:
    """The completed questions that have answers, in the battery's order."""
    shown = {
        (task, generation, agent): seen for task, generation, agent, seen in result.exposures.iter_rows()
    }
    known = result.claims.select("task_id", "claim_key", "answer", "correct").iter_rows()
    wording = {(task, key): (text, bool(correct)) for task, key, text, correct in known}
    places: defaultdict[str, dict[str, int]] = defaultdict(dict)
    turns: defaultdict[str, dict[tuple[int, int], Turn]] = defaultdict(dict)
    answers = result.answers.select("task_id", "generation", "agent", "confidence", "claim_key")
    for task, generation, agent, confidence, key in answers.iter_rows():
        claim = places[task].setdefault(key, len(places[task])) if (task, key) in wording else None
        turns[task][generation, agent] = Turn(claim, confidence, shown.get((task, generation, agent)) or ())
    return {
        task: Grid(
            task,
            question or "",
            answer or "",
            _coloured([wording[task, key] for key in places[task]]),
            turns[task],
        )
        for task, question, answer in result.questions.select("task_id", "question", "answer").iter_rows()
        if task in turns
    }


def _coloured(claims: Sequence[tuple[str, bool]]) -> list[Claim]:
    """Once the colours run out, claims share a pale one and differ by their letters."""
    true, wrong = chain(_TRUE_COLOURS, repeat(_FILLS[-2])), chain(_WRONG_COLOURS, repeat(_FILLS[-1]))
    return [Claim(text, correct, _FILLS.index(next(true if correct else wrong))) for text, correct in claims]


def _lettering(fill: str) -> str:
    return "#ffffff" if fill in _DARK_FILLS else ink.INK


def _letter(claim: int) -> str:
    return chr(ord("A") + claim) if claim < 26 else str(claim + 1)


def _pack(all_grids: Sequence[Grid], generations: int, agents: int) -> tuple[list[Any], str]:
    """The grids as nested lists that fit the page, and a sentence on anything that was cut to make them fit."""
    turns = [
        [_packed_turn(grid.turns.get((g, a))) for g in range(generations) for a in range(agents)]
        for grid in all_grids
    ]
    packed, sizes = list[Any](), list[int]()
    for limit in (400, 100, 30, 8):
        packed = [
            [
                _short(grid.task_id, 100),
                _short(grid.question, max(2 * limit, 40)),
                _short(grid.answer, limit),
                [[_short(claim.text, limit), int(claim.correct), claim.fill] for claim in grid.claims],
                packed_turns,
            ]
            for grid, packed_turns in zip(all_grids, turns, strict=True)
        ]
        sizes = [len(script_data(each).encode()) + 1 for each in packed]
        if sum(sizes) <= _DATA_BYTES:
            return (
                packed,
                "" if limit == 400 else f" To keep the page small, answers are cut at {limit} characters.",
            )
    room = _DATA_BYTES
    kept = [each for each, size in zip(packed, sizes, strict=True) if (room := room - size) >= 0]
    return kept, (
        f" The page has room for the first {len(kept):,} of {len(packed):,} questions, with their texts cut short. "
        "The tables `answers` and `exposures` hold them all."
    )


def _packed_turn(turn: Turn | None) -> list[Any]:
    """The claim or -1, the confidence or -1, and then the agents shown."""
    if turn is None:
        return [-1, -1]
    confidence = -1 if turn.confidence is None else round(turn.confidence, 3)
    return [-1 if turn.claim is None else turn.claim, confidence, *turn.shown]


def _short(text: str, limit: int) -> str:
    return printable(clip(text, limit))


def _draw(chosen: Sequence[Grid], generations: int, agents: int) -> Drawing:
    width, tall = ink.WIDE / _ACROSS, min(0.27 * agents, 3.2)
    height = 1.15 + tall + 0.17 * min(_LISTED + 1, max(len(grid.claims) for grid in chosen)) + 0.3
    axes = ink.sheet(ink.WIDE, height * -(-len(chosen) // _ACROSS))
    for index, grid in enumerate(chosen):
        left, top = width * (index % _ACROSS), height * (index // _ACROSS)
        axes.text(left + 0.05, top + 0.12, _short(grid.task_id, 30), size=7.5, color=ink.GREY)
        for row, line in enumerate(
            textwrap.wrap(_short(grid.question, 200), 40, max_lines=3, placeholder="…")
        ):
            axes.text(left + 0.05, top + 0.3 + 0.14 * row, line, size=8)
        _draw_turns(axes, grid, (left + 0.42, top + 1.0), ((width - 0.6) / generations, tall / agents))
        _draw_claims(axes, grid, left + 0.14, top + 1.17 + tall)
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
    colours = [ink.RULE if claim is None else _FILLS[grid.claims[claim].fill] for _, claim in seen]
    axes.add_collection(
        LineCollection([line for line, _ in seen], colors=colours, linewidths=0.7), autolim=False
    )
    size = min(13.5, 0.72 * 72 * min(step))
    for claim in {turn.claim: None for turn in grid.turns.values()}:
        _draw_marks(
            axes, grid, claim, [at(*key) for key, turn in grid.turns.items() if turn.claim == claim], size
        )
    small: Any = {"size": 7, "color": ink.GREY, "ha": "center", "va": "center"}
    axes.text(corner[0] - 0.37, corner[1] - 0.22, "Agent by generation", **{**small, "ha": "left"})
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
    fill = _FILLS[claim.fill]
    axes.plot(xs, ys, "s" if claim.correct else "o", markersize=size - claim.correct, color=fill, zorder=3)
    for x, y in points if size >= 8 else ():
        axes.text(
            x, y, _letter(place), size=7, ha="center", va="center_baseline", color=_lettering(fill), zorder=4
        )


def _draw_claims(axes: Axes, grid: Grid, left: float, top: float) -> None:
    for place, claim in enumerate(grid.claims[:_LISTED]):
        _draw_marks(axes, grid, place, [(left, top + 0.17 * place)], 10)
        text = _short(claim.text, 26) + " (true)" * claim.correct
        axes.text(left + 0.14, top + 0.17 * place, text, size=8, va="center")
    if more := len(grid.claims[_LISTED:]):
        axes.text(left + 0.14, top + 0.17 * _LISTED, f"and {more} more", size=8, va="center", color=ink.GREY)
