"""What the grid of each question holds, and its compact form for the page."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, product, repeat
from typing import Any, NamedTuple

from ...schemas.wording import clip, printable
from ..display import drawing as ink
from ..display.markup import script_data
from .findings import Findings

_TRUE_COLOURS = (ink.BLUE, ink.SKY)
_WRONG_COLOURS = (ink.ORANGE, ink.PURPLE, ink.YELLOW, ink.GREEN, ink.VERMILION)
FILLS = (*_TRUE_COLOURS, *_WRONG_COLOURS, "#bfdff2", ink.RULE)
_DATA_BYTES = 2_400_000


class Claim(NamedTuple):
    text: str
    correct: bool
    fill: int
    """Its place in the palette."""


class GridCell(NamedTuple):
    claim: int | None
    """Its place among the question's claims. None for an abstention."""
    confidence: float | None
    shown: Sequence[int]
    answer: str
    """In the agent's own words. Those who make one claim may each spell it differently."""


class Grid(NamedTuple):
    task_id: str
    question: str
    answer: str
    claims: list[Claim]
    """In the order in which they were first made."""
    turns: dict[tuple[int, int], GridCell]
    """By generation and agent."""


def read_grids(result: Findings) -> dict[str, Grid]:
    """The completed questions that have answers, in the battery's order."""
    shown = {
        (task, generation, agent): seen for task, generation, agent, seen in result.exposures.iter_rows()
    }
    known = result.claims.select("task_id", "claim_key", "answer", "correct").iter_rows()
    wording = {(task, key): (text, bool(correct)) for task, key, text, correct in known}
    places: defaultdict[str, dict[str, int]] = defaultdict(dict)
    turns: defaultdict[str, dict[tuple[int, int], GridCell]] = defaultdict(dict)
    answers = result.answers.select("task_id", "generation", "agent", "answer", "confidence", "claim_key")
    for task, generation, agent, answer, confidence, key in answers.iter_rows():
        claim = places[task].setdefault(key, len(places[task])) if (task, key) in wording else None
        seen = shown.get((task, generation, agent)) or ()
        turns[task][generation, agent] = GridCell(claim, confidence, seen, answer or "")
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
    true, wrong = chain(_TRUE_COLOURS, repeat(FILLS[-2])), chain(_WRONG_COLOURS, repeat(FILLS[-1]))
    return [Claim(text, correct, FILLS.index(next(true if correct else wrong))) for text, correct in claims]


def pack(all_grids: Sequence[Grid], generations: int, agents: int) -> tuple[list[Any], str]:
    """The grids as nested lists that fit the page, and a sentence on anything that was cut."""
    turns = [_packed_turns(grid, generations, agents) for grid in all_grids]
    packed, sizes = list[Any](), list[int]()
    for limit in (400, 100, 30, 12, 3):
        packed = [
            [
                short(grid.task_id, 100),
                short(grid.question, max(2 * limit, 40)),
                short(grid.answer, limit),
                [[short(claim.text, limit), int(claim.correct), claim.fill] for claim in grid.claims],
                [[claim, short(text, limit)] for claim, text in spellings],
                packed_turns,
            ]
            for grid, (spellings, packed_turns) in zip(all_grids, turns, strict=True)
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
        f" The page has room for the first {len(kept):,} of {len(packed):,} questions, with their texts "
        "cut short. The tables `answers` and `exposures` hold them all."
    )


def _packed_turns(grid: Grid, generations: int, agents: int) -> tuple[list[tuple[int, str]], list[Any]]:
    """The further spellings of the claims, and each turn: its spelling, its confidence, and whom it saw.

    Spellings are numbered from the claims' own. A missing spelling or confidence is -1.
    """
    spellings = {(place, claim.text): place for place, claim in enumerate(grid.claims)}
    packed: list[Any] = []
    for place in product(range(generations), range(agents)):
        turn = grid.turns.get(place, GridCell(None, None, (), ""))
        said = -1 if turn.claim is None else spellings.setdefault((turn.claim, turn.answer), len(spellings))
        packed.append([said, -1 if turn.confidence is None else round(turn.confidence, 3), *turn.shown])
    return list(spellings)[len(grid.claims) :], packed


def short(text: str, limit: int) -> str:
    return printable(clip(text, limit))
