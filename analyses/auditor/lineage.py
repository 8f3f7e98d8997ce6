"""Holding a derived ledger against the earlier one that it names."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...ledger.runner.derivation import plan_differences, read_earlier, with_its_source
from ...ledger.runner.reuse import RECEIVED, Earlier, same_request
from ...ledger.steps.history import History
from ...ledger.steps.state import REQUESTS, State
from ...schemas.errors import CheckFailed, InputError
from ...schemas.wording import counted, listed
from .findings import Deviation, violation


def check_lineage(history: History, path: Path) -> Iterator[Deviation]:
    """Each reused outcome must be the earlier ledger's, and none of those was asked for again."""
    state = history.state
    if state.derived is None:
        raise InputError(f"This ledger is not derived from another, so it cannot be held against {path}.")
    path.stat()
    try:
        pinned = read_earlier(path, state.derived)
    except (InputError, CheckFailed):
        yield violation("derived", [], f"{path.name} is not the ledger whose head this one pins.")
        return
    earlier = with_its_source(pinned)
    before, broken = pinned.state, defaultdict[str, list[int]](list)
    stated = state.derived["units"], state.derived["replies"], state.seed
    if before.registration is None or stated != (
        before.counts["unit.finished"],
        before.counts["model.responded"],
        before.seed,
    ):
        broken[f"The seed, or the amount of earlier data, is not that of {path.name}."] = []
    if unstated := [
        name for name in _changed(before, state) if name not in " ".join(state.derived["changes"])
    ]:
        broken[f"The stated differences from {path.name} leave out {listed(unstated)}."] = []
    for (family, key), offsets in history.steps():
        if family in ("model.", "http.", "work."):
            for seq, problem in _problems(history, earlier, family, key, offsets):
                broken[problem].append(seq)
    for text, seqs in broken.items():
        yield violation(
            "derived", seqs, text + (f" This holds for {counted(len(seqs), 'event')}." if seqs[1:] else "")
        )


def _changed(before: State, state: State) -> Iterator[str]:
    """The values, tables and files that the two registrations both have, and in which they differ."""
    registered = state.registration or {}
    for change in plan_differences(before.plan, registered["plan"]):
        if change.old is not None and change.new is not None:
            yield change.key
    for table, rows in state.items.items():
        if any(before.items.get(table, {}).get(id, row) != row for id, row in rows.items()):
            yield table
    files: dict[str, str] = registered.get("files", {})
    yield from (name for name, sha256 in files.items() if before.files.get(name, sha256) != sha256)


def _problems(
    history: History, earlier: Earlier, family: str, key: str, offsets: list[int]
) -> Iterator[tuple[int, str]]:
    old, takes_over = earlier.events(family, key), False
    for event in map(history.step_at, offsets):
        data, source = event.data, next((each for each in old if each.seq == event.data.get("reused")), None)
        if event.type in REQUESTS:
            takes_over = data.get("reused") is not None
        if data.get("reused") is None:
            if takes_over and not event.type.endswith((".interrupted", ".skipped")):
                yield event.seq, "A reused request has an outcome that is not the earlier ledger's."
            elif event.type == "model.requested" and earlier.model_outcome(key, data):
                yield event.seq, "A call was made again, although the earlier ledger had its outcome."
        elif source is None or (event.type in REQUESTS and not same_request(old[0].data, data)):
            yield event.seq, "A reused outcome is not in the earlier ledger, or answered another request."
        elif event.type not in REQUESTS and any(
            data.get(name) != source.data.get(name) for name in (*RECEIVED, "result")
        ):
            yield event.seq, "A reused outcome differs from the one in the earlier ledger."
