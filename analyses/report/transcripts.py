"""The transcripts that a report embeds: all of them, or a random sample of as many as it has room for."""

from markupsafe import Markup

from ...ledger.steps.draws import draw
from ..transcripts.index import Index
from ..transcripts.reading import read_transcript
from .templating import render

TEXT_CHARACTERS = 20_000
_MOST_OVERSIZED = 20


def embedded(index: Index, room: int) -> str:
    """The section's HTML, in about `room` bytes.

    The sample ends at the first transcript that does not fit, since going on to shorter ones would favour
    them. Only a transcript that could not fit even alone is passed over.
    """
    units = list(index.units.values())
    [first] = index.events([1])
    chosen: dict[int, Markup] = {}
    left, oversized = room, 0
    for unit in draw(first.hash, "transcripts", units, len(units)):
        entries = read_transcript(index, unit).entries
        html = render("unit.html", unit=unit, entries=entries, limit=TEXT_CHARACTERS)
        size = len(html.encode())
        if size > room and (oversized := oversized + 1) <= _MOST_OVERSIZED:
            continue
        if (left := left - size) < 0:
            break
        chosen[unit.seqs[0]] = Markup(html)
    return render(
        "transcripts.html",
        units=[chosen[seq] for seq in sorted(chosen)],
        total=len(units),
        by_key=index.is_attributed_by_key and any(unit.status for unit in units),
    )
