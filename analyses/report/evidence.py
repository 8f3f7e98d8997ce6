"""What shows each deviation: the replies that caused it and its raw events, as far as a page has room."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...ledger.log.format import parse
from ...schemas.wording import clip
from ..auditor.findings import Deviation
from ..transcripts.index import Index, Unit
from ..transcripts.model import Call
from ..transcripts.reading import read_transcript

DEVIATIONS = 100
EVENTS = 200
"""In all. Each deviation gets an equal share."""
LINE_BYTES = 20_000
_ALL_BYTES = 150_000
UNITS = 50
"""Of one deviation's dropped units, this many are searched for refusals."""


@dataclass(frozen=True)
class RawEvent:
    seq: int
    type: str
    time: str
    line: str
    """As it is in the ledger: the bytes that were hashed."""
    cut: int
    """Bytes of the line that are not shown."""


@dataclass(frozen=True)
class Refusal:
    """An error that another service, such as a review platform, returned in a unit that was then dropped."""

    unit: str
    request: str
    status: str
    reason: str
    """The body of the reply."""
    seq: int


@dataclass(frozen=True)
class Evidence:
    deviation: Deviation
    dropped: Sequence[Unit]
    refusals: Sequence[Refusal]
    seqs: Sequence[int]
    """The deviation's own events, and those of the refusals."""
    events: Sequence[RawEvent]

    @property
    def queried(self) -> Sequence[int]:
        """The events that the page names in a query, where it cannot show them all."""
        return self.seqs[:200]


def gather(index: Index, deviations: Sequence[Deviation]) -> list[Evidence]:
    """Violations come first in an audit, so they are the last to be left out."""
    listed = deviations[:DEVIATIONS]
    share = min(20, EVENTS // max(1, sum(bool(deviation.events) for deviation in listed)))
    shown = sum(min(share, len(deviation.events)) for deviation in listed)
    limit = min(LINE_BYTES, _ALL_BYTES // max(1, shown))
    return [_evidence(index, deviation, share, limit) for deviation in listed]


def raw_events(index: Index, seqs: Sequence[int], limit: int) -> Iterator[RawEvent]:
    """Each line's first `limit` bytes."""
    for line in index.lines(seqs):
        event, text = parse(line), line[:limit].decode(errors="replace")
        yield RawEvent(
            event.seq, event.type, event.time[:19].replace("T", " "), text, max(0, len(line) - limit)
        )


def _evidence(index: Index, deviation: Deviation, share: int, limit: int) -> Evidence:
    own = [seq for seq in deviation.events if 0 < seq <= index.end.seq]
    units = dict.fromkeys(index.owners[seq - 1] for seq in own)
    dropped = [unit for unit in units if unit and unit.status == "dropped" and unit.cause == deviation.kind]
    refusals = [refusal for unit in dropped[:UNITS] for refusal in _refusals(index, unit)]
    seqs = sorted({*own, *(refusal.seq for refusal in refusals)})
    return Evidence(deviation, dropped, refusals, seqs, list(raw_events(index, seqs[:share], limit)))


def _refusals(index: Index, unit: Unit) -> Iterator[Refusal]:
    for call in read_transcript(index, unit).entries:
        if isinstance(call, Call) and not call.is_to_a_model and (last := call.attempts[-1]).trouble:
            reason = "(withheld)" if last.withheld else last.body or last.facts
            request = "(withheld)" if call.withheld else clip(call.target, 200)
            yield Refusal(unit.name, request, last.outcome, clip(reason, 400), last.seqs[-1])
