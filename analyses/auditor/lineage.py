"""Holding a derived ledger against the earlier one that it names."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...ledger.runner.derivation import open_earlier
from ...ledger.runner.reuse import RECEIVED, Earlier, same_request
from ...ledger.steps.history import History
from ...ledger.steps.state import REQUESTS
from ...schemas.errors import CheckFailed, InputError
from ...schemas.wording import counted
from .findings import Deviation, violation


def check_lineage(history: History, path: Path) -> Iterator[Deviation]:
    """Each reused outcome must be the earlier ledger's, and none of those was asked for again."""
    state = history.state
    if state.derived is None:
        raise InputError(f"This ledger is not derived from another, so it cannot be held against {path}.")
    path.stat()
    try:
        earlier = open_earlier(path, state.derived)
    except (InputError, CheckFailed):
        yield violation("derived", [], f"{path.name} is not the ledger whose head this one pins.")
        return
    before, broken = earlier.history.state, defaultdict[str, list[int]](list)
    stated = state.derived["units"], state.derived["replies"], state.seed
    if before.registration is None or stated != (
        before.counts["unit.finished"],
        before.counts["model.responded"],
        before.seed,
    ):
        broken[f"The seed, or the amount of earlier data, is not that of {path.name}."] = []
    for (family, key), offsets in history.steps():
        if family in ("model.", "http.", "work."):
            for seq, problem in _problems(history, earlier, family, key, offsets):
                broken[problem].append(seq)
    for text, seqs in broken.items():
        yield violation(
            "derived", seqs, text + (f" This holds for {counted(len(seqs), 'event')}." if seqs[1:] else "")
        )


def _problems(
    history: History, earlier: Earlier, family: str, key: str, offsets: list[int]
) -> Iterator[tuple[int, str]]:
    old = earlier.events(family, key)
    for event in map(history.step_at, offsets):
        data, source = event.data, next((each for each in old if each.seq == event.data.get("reused")), None)
        if data.get("reused") is None:
            if event.type == "model.requested" and earlier.model_outcome(key, data):
                yield event.seq, "A call was made again, although the earlier ledger had its outcome."
        elif source is None or (event.type in REQUESTS and not same_request(old[0].data, data)):
            yield event.seq, "A reused outcome is not in the earlier ledger, or answered another request."
        elif event.type not in REQUESTS and any(
            data.get(name) != source.data.get(name) for name in (*RECEIVED, "result")
        ):
            yield event.seq, "A reused outcome differs from the one in the earlier ledger."
