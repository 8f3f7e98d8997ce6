"""Starting, resuming and stopping a study."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ...schemas.errors import InputError
from ...schemas.operations import Operations
from ...schemas.plan import Plan
from ..log.reader import StrPath
from ..log.writer import Ledger, Receipt
from ..models.keys import known_keys
from ..models.received import without_keys
from ..steps.history import History, read_history
from ..steps.state import State
from ..study.code import StudySource, open_study
from ..study.trust import remember
from .collector import collecting_rarely
from .consent import Consent, addresses_in, planned_endpoints, refuse_keys_in_addresses
from .derivation import open_earlier
from .endings import interrupted
from .execution import execute, head_of, tally
from .lock import sole_runner
from .preparation import RunOptions, prepare_new, prepare_resume
from .reuse import Earlier
from .setup import Setup
from .stamps import Stamper, is_due


@collecting_rarely()
def run_study(
    ledger: StrPath,
    plan: StrPath | Plan | None = None,
    *,
    study: StudySource = None,
    trust_code: bool = False,
    sandbox: bool = False,
    limit: int | None = None,
    amend: str | None = None,
    register_only: bool = False,
    earlier: StrPath | None = None,
    reason: str | None = None,
    say: Callable[[str], None] | None = None,
    confirm: Callable[[], object] = lambda: None,
    yes: bool = False,
    ask: Callable[[str], bool] | None = None,
) -> Receipt:
    """Start a study or resume it, and return the ledger's head. Raises `RunStopped` if it ends unfinished.

    `study` is the file of a user's study, and `trust_code` takes it from the ledger instead. With `earlier`
    and `reason`, the ledger is derived from another. `say` receives notices and progress. `confirm` is called
    before the first real spending, and raises to prevent it.

    A key goes to an address that only the ledger names if `yes` is set, or if `ask` answers true.
    """
    path = Path(ledger)
    tell: Callable[[str], None] = say or (lambda _: None)
    with ExitStack() as lock:
        if existed := path.exists() and path.stat().st_size:
            lock.enter_context(sole_runner(path))
        history = read_history(path.absolute()) if existed else History(path.absolute(), whole=False)
        state = history.state
        if state.stage == "imported" or (state.stage == "unregistered" and state.spend.calls):
            raise InputError(f"{path} holds imported or recorded data. Run the study in a new ledger.")
        source = _earlier(path, state, earlier)
        _check_world(path, state, source, sandbox)
        holder = path if state.registration else earlier if trust_code else None
        planned_in = source.history.state if source and not state.registration else state
        consent = _consent(planned_in, plan is not None, yes, tell, ask)
        ready = partial(
            _check_ready, state=state, consent=consent, tell=tell, sandbox=sandbox, calls=not register_only
        )
        code = open_study(holder, study, trust_code)
        request = RunOptions(path, plan, code, sandbox, amend, source, reason, ready, tell)
        setup, entries = prepare_resume(request, state) if state.registration else prepare_new(request)
        if register_only and state.spend.calls:
            tell("Calls have been made already, so a checkpoint taken now does not come before the data.")
        ended = state.stage in ("finished", "stopped")
        if ended:
            tell(f"The study is {state.stage}. No call was made.")
            if not entries and not is_due(path, setup.plan.operations):
                return head_of(path)
        elif not (sandbox or register_only or state.counts["run.started"]):
            confirm()
        with Ledger(path) as writer:
            if not existed:
                lock.enter_context(sole_runner(path))
                if read_history(path).state.registration:
                    raise InputError(f"Another process has begun {path} meanwhile. Type the command again.")
            writer.append_many([*interrupted(state, batched_units=()), *entries])
            remember(setup.code)
            stamper = Stamper(writer, history, setup.plan.operations, tell)
            if ended:
                stamper.stamp_the_end()
            else:
                stamper.stamp_the_registration()
            if not (register_only or ended):
                execute(setup, history, writer, stamper, source, sandbox, limit, say, consent)
        return head_of(path)


def stop_study(ledger: StrPath, reason: str, *, say: Callable[[str], None] = lambda _: None) -> Receipt:
    """End a study early and for good, on the record."""
    path = Path(ledger)
    if not reason.strip():
        raise InputError("Give a reason. The disclosure quotes it.")
    path.stat()
    with sole_runner(path):
        state = (history := read_history(path)).state
        if state.stage != "unfinished":
            raise InputError(f"{path} holds no unfinished study to stop: it is {state.stage}.")
        reason = without_keys(reason, known_keys())
        with Ledger(path) as writer:
            writer.append_many(interrupted(state))
            history.catch_up()
            writer.append(
                "study.stopped", {"reason": reason, "units_ended": state.units_ended, **tally(state)}
            )
            operations = Operations.model_validate(state.plan["operations"], extra="ignore")
            Stamper(writer, history, operations, say).stamp_the_end()
    return head_of(path)


def _earlier(path: Path, state: State, given: StrPath | None) -> Earlier | None:
    """The ledger to reuse outcomes from. A resume looks for it beside the derived one."""
    if state.registration is None:
        return open_earlier(Path(given)) if given else None
    if state.derived is None and given:
        raise InputError(
            f"{path} is registered already, and is not derived. Name a new ledger before --from."
        )
    if state.derived is None or state.stage != "unfinished":
        return None
    return open_earlier(Path(given or path.parent / Path(state.derived["ledger"]).name), state.derived)


def _check_world(path: Path, state: State, earlier: Earlier | None, sandbox: bool) -> None:
    if earlier and not state.registration:
        path, state = earlier.path, earlier.history.state
    if state.stage in ("finished", "stopped") and not earlier:
        return
    simulated = state.registration["simulated"] if state.registration else sandbox
    if simulated and not sandbox:
        raise InputError(
            f"{path} is simulated, for life. Add --sandbox, or start a new ledger for a real run."
        )
    if sandbox and not simulated:
        raise InputError(
            f"{path} is real, for life. Leave out --sandbox, or start a new ledger for a simulated run."
        )


def _consent(
    state: State, plan_given: bool, yes: bool, tell: Callable[[str], None], ask: Callable[[str], bool] | None
) -> Consent:
    """`state` is that of the ledger which the plan may come from."""
    if yes or not state.registration:
        return Consent((), tell, ask)
    # A key that a plan file leaves out takes its registered value.
    return Consent(addresses_in(state.plan) if plan_given else None, tell, ask)


def _check_ready(
    setup: Setup, state: State, consent: Consent, tell: Callable[[str], None], sandbox: bool, calls: bool
) -> None:
    from .clients import check_connections, notices

    plan, code = setup.plan, setup.code
    refuse_keys_in_addresses(plan, state.plan)
    if not calls:
        return
    plan.check_ready(sandbox)
    if not sandbox:
        check_connections(plan)
        own_files = code.files.values() if code and not code.from_ledger else ()
        consent.trust([setup.given, *(file.decode(errors="replace") for file in own_files)])
        consent.require(planned_endpoints(plan))
    for notice in notices(plan, sandbox):
        tell(notice)
