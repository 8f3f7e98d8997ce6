"""Starting a ledger from an earlier one: what differs, how much data existed, and what is left to pay for."""

from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from ...schemas.errors import InputError
from ...schemas.plan import Plan
from ...schemas.wording import counted, listed
from ..log.stubs import require_original
from ..log.verify import verify
from ..models.keys import known_keys
from ..steps.differences import Difference, differences
from ..steps.history import History, read_history
from ..steps.performer import WorkStep
from ..steps.signals import Halt, explain
from ..steps.state import BATTERY, State
from ..study.code import active
from ..study.diffs import file_changes
from ..study.files import Files, StoredFiles
from ..study.plans import plan_values, stored_plan
from .live import LivePerformer
from .lock import is_running
from .reuse import Earlier
from .setup import Setup
from .supervise import supervise
from .trial import NoCalls, throwaway


def open_earlier(path: Path, pinned: dict[str, Any] | None = None) -> Earlier:
    """The earlier ledger: all of it, or as far as a derived ledger has `pinned` it."""
    return with_its_source(read_earlier(path, pinned))


def with_its_source(history: History) -> Earlier:
    """A derived ledger that did not finish has not taken over all that its own source had paid for."""
    path, derived = history.path, history.state.derived
    if derived is None or history.state.stage == "finished":
        return Earlier(path, history)
    if not (source := path.parent / Path(derived["ledger"]).name).exists() or source == path:
        raise InputError(
            f"{path.name} did not finish, so some outcomes may be only in {source.name}, which it is "
            "derived from. Put that ledger beside it."
        )
    return Earlier(path, history, open_earlier(source, derived))


def read_earlier(path: Path, pinned: dict[str, Any] | None) -> History:
    if pinned is None:
        require_original(path)
        history = read_history(path.absolute(), whole=True)
        if is_running(path):
            raise InputError(
                f"{path} is still running, and its later replies would be paid for twice. End it first."
            )
        if history.state.stage in ("unregistered", "imported"):
            raise InputError(f"{path} holds no run of a study, so nothing can be derived from it.")
        return history
    if not path.exists() or verify(path, until=pinned["events"]).head != pinned["head"]:
        raise InputError(
            f"This ledger is derived from {pinned['ledger']}, with head {pinned['head']}, and {path} is not "
            "that ledger. Name it with --from."
        )
    history = History(path.absolute())
    history.catch_up(until=pinned["events"])
    return history


def derivation(setup: Setup, earlier: Earlier, reason: str) -> dict[str, Any]:
    """The field `derived` of the new registration."""
    state, end = earlier.history.state, earlier.history.end
    before = state.derived
    stored = StoredFiles(earlier.history.path)
    old_files = stored.read(stored.versions[-1]) if state.main else {}
    new_files: Files = setup.code.files if setup.code else {}
    names, diff = file_changes(old_files, new_files) if state.main else ([], "")
    if not state.main and setup.code and setup.code.sha256 != state.study_sha256:
        names = ["the study's file"]
    return {
        "ledger": earlier.path.name,
        "head": end.hash,
        "events": end.seq,
        "reason": reason,
        "changes": [*_plan_changes(setup, state), *_row_changes(setup, state), *names],
        "diff": diff,
        "units": state.counts["unit.finished"],
        "replies": state.counts["model.responded"],
        "effects": earlier.effects,
        "earlier": [*before["earlier"], f'{before["ledger"]} ("{before["reason"]}")'] if before else [],
    }


class _Counter(LivePerformer):
    async def do_work(self, step: WorkStep) -> Any:
        raise Halt


def forecast(setup: Setup, earlier: Earlier, seed: str) -> str:
    """Run the study as far as the earlier outcomes take it, and say how many calls can be left."""
    with active(setup.code), throwaway(setup, seed, None) as (journal, history):
        performer = _Counter(journal, NoCalls(), keys=known_keys(setup.plan), earlier=earlier)
        pause = supervise(performer.execute(setup.study, setup.plan, history), journal)
        planned = setup.plan.size().calls
    if pause and pause.cause == "interrupt":
        raise KeyboardInterrupt
    if journal.error:
        raise InputError(
            f"On the outcomes in {earlier.path} the study fails, so nothing was registered: "
            f"{explain(journal.error)}."
        )
    reused = journal.state.reused
    left = (
        f"At most {counted(max(planned - reused, 1), 'new call')} will be paid for"
        if pause
        else "No new call is needed"
    )
    return f"{counted(reused, 'call')} can be reused from {earlier.path.name}. {left}."


def _plan_changes(setup: Setup, state: State) -> list[str]:
    changed = plan_differences(_with_later_keys(setup, state), plan_values(setup.plan))
    changes = ["{} from {} to {}".format(change.key, *change.sides()) for change in changed]
    if (version := state.versions["protocol"]) != setup.study.version:
        changes.append(f"the protocol from version {version} to {setup.study.version}")
    return changes


def plan_differences(old: dict[str, Any], new: dict[str, Any]) -> list[Difference]:
    """Those that concern the design or the analysis."""
    return [
        change
        for change in differences(_with_keys_of(new, old), _with_keys_of(old, new))
        if not change.key.startswith(("operations.", "sandbox.", f"{BATTERY}.sha256"))
    ]


def _with_later_keys(setup: Setup, state: State) -> dict[str, Any]:
    """The earlier plan. A key that studyledger has gained since is no difference while it has its default."""
    if state.engine == 1:
        with suppress(ValidationError):
            filled = plan_values(stored_plan(setup.study.plan, state.plan))
            known = {*state.plan, *(Plan.model_fields if setup.code else filled)}
            return {name: value for name, value in filled.items() if name in known}
    return state.plan


def _with_keys_of(other: Any, value: Any) -> Any:
    """`value`, with null for each key that only `other` has, so that tables are compared key by key."""
    if not (isinstance(value, dict) and isinstance(other, dict)):
        return value  # pyright: ignore[reportUnknownVariableType]
    ours, theirs = cast("dict[str, Any]", value), cast("dict[str, Any]", other)
    return {name: _with_keys_of(theirs.get(name), ours.get(name)) for name in {**theirs, **ours}}


def _row_changes(setup: Setup, state: State) -> list[str]:
    old_tables = {**state.items, BATTERY: {row["task_id"]: row for row in state.questions or ()}}
    changes: list[str] = []
    for table, rows in setup.materials.tables.items():
        old = old_tables.get(table, {})
        ids = {
            "added to": [id for id in rows if id not in old],
            "removed from": [id for id in old if id not in rows],
            "changed in": [id for id in rows if old.get(id, rows[id]) != rows[id]],
        }
        changes += [f"{counted(len(i), 'row')} {how} {table} ({listed(i)})" for how, i in ids.items() if i]
    return changes
