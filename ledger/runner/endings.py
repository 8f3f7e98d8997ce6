"""Ending on the record what a run left open: its attempts, some of its units, or the whole study."""

from collections.abc import Collection, Sequence
from pathlib import Path

from ...schemas.errors import InputError
from ...schemas.events import UNIT
from ..log.reader import StrPath, last_event, parse_in, read_lines
from ..log.writer import Ledger, Receipt
from ..models.keys import known_keys
from ..models.received import without_keys
from ..steps.history import read_history
from ..steps.labels import labelled
from ..steps.own_failures import SET_ASIDE, OwnFailures
from ..steps.state import State
from .lock import sole_runner
from .registration import Entry


def drop_units(ledger: StrPath, units: Sequence[str], reason: str) -> Receipt:
    """Drop units for good whose calls fail for a reason of their own, so that the study can finish."""
    path, names = Path(ledger), list(dict.fromkeys([units] if isinstance(units, str) else units))
    if not reason.strip():
        raise InputError("Give a reason. The disclosure quotes it.")
    path.stat()
    with sole_runner(path):
        history, failures = read_history(path), OwnFailures()
        if (state := history.state).stage != "unfinished":
            raise InputError(f"{path} holds no unfinished study: it is {state.stage}.")
        for _, line in read_lines(path, end=history.end):
            failures.see(parse_in(path, line))
        drops = [_drop(name, without_keys(reason, known_keys()), state, failures) for name in names]
        with Ledger(path) as writer:
            writer.append_many([*interrupted(state, batched_units=names), *drops])
    return Receipt((last := last_event(path)).seq, last.hash)


def _drop(unit: str, reason: str, state: State, failures: OwnFailures) -> Entry:
    try:
        if (stage := state.units.get(unit)) != "started":
            endings = {"finished": "it has finished", "dropped": "it is dropped already"}
            raise ValueError(endings.get(stage or "", "no unit of that name has started"))
        proof = failures.evidence(unit)
    except ValueError as error:
        raise InputError(f"{unit} cannot be dropped: {error}. Nothing was changed.") from None
    data = {"unit": unit, "cause": SET_ASIDE, "detail": proof.data["error"], "evidence": proof.seq}
    return "unit.dropped", labelled({**data, "reason": reason}, state.parents.get(unit)), f"unit/{unit}"


def interrupted(state: State, batched_units: Collection[str] | None = None) -> list[Entry]:
    """An outcome for each attempt that an earlier process left without one.

    An attempt in a batch can be picked up again. If `batched_units` are given, only theirs are given up.
    """
    entries: list[Entry] = []
    for kind, key, attempt in state.unfinished_attempts():
        unit = state.unit_of.get((kind, key))
        waits = kind == "model" and state.batches.holds(key, attempt)
        if not waits or batched_units is None or unit in batched_units:
            data = {"attempt": attempt} | ({} if unit is None else {UNIT: unit})
            entries.append((f"{kind}.interrupted", data, key))
    return entries
