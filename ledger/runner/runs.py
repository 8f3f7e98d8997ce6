"""Starting, resuming and stopping a study."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ...schemas.attestations import TALLIED
from ...schemas.errors import CheckFailed, InputError, RunStopped
from ...schemas.operations import Operations
from ...schemas.plan import Plan
from ..log.reader import StrPath, last_event
from ..log.writer import Ledger, Receipt
from ..models.keys import known_keys
from ..models.received import without_keys
from ..sandbox.batches import with_batches
from ..sandbox.server import serve
from ..steps.history import History, read_history
from ..steps.labels import labelled
from ..steps.signals import explain
from ..steps.state import State
from ..study.code import StudySource, active, open_study
from ..study.trust import remember
from .collector import collecting_rarely
from .consent import Consent, NotAllowed, addresses_in, planned_endpoints, refuse_keys_in_addresses
from .derivation import open_earlier
from .endings import interrupted
from .first_drops import FirstDrops
from .first_units import FirstUnits
from .fresh_process import unrepeatable
from .journal import Journal
from .live import LivePerformer
from .lock import sole_runner
from .preparation import RunOptions, prepare_new, prepare_resume
from .progress import Progress
from .reuse import Earlier
from .setup import Setup
from .stamps import Stamper, is_due
from .supervise import supervise

_RAISE_THE_CAP = "Raise it under [operations] in a plan file, and run again with --plan FILE --amend REASON."
_NEXT_STEP = {
    "limit": "Run it again with a higher --limit, or none, to go on.",
    "max_calls": _RAISE_THE_CAP,
    "max_usd": _RAISE_THE_CAP,
    "error": "Every reply so far is logged. Mend the study, and resume with --amend REASON. "
    "If the mended study gives other prompts or scores, use run NEW --from THIS --reason TEXT.",
    "service": "Nothing was dropped for this. Once the cause is gone, type the same command to go on.",
    "quota": "Once the provider has restored it, type the same command to go on.",
    "set_aside": "The same command tries again. To give a unit up, use "
    "`studyledger drop LEDGER UNIT --reason TEXT`, and then run again.",
    "truncated": "To allow longer replies, raise max_tokens in the plan and start a new ledger. "
    "To go on as it is, type the same command.",
    "drops": "If the plan describes the service wrongly, as with a wrong path, mend it and start a new "
    "ledger. To go on as it is, type the same command.",
    "interrupt": "Type the same command to go on.",
}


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
                return _head(path)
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
                _execute(setup, history, writer, stamper, source, sandbox, limit, say, consent)
        return _head(path)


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
                "study.stopped", {"reason": reason, "units_ended": state.units_ended, **_tally(state)}
            )
            operations = Operations.model_validate(state.plan["operations"], extra="ignore")
            Stamper(writer, history, operations, say).stamp_the_end()
    return _head(path)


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


def _execute(
    setup: Setup,
    history: History,
    writer: Ledger,
    stamper: Stamper,
    earlier: Earlier | None,
    sandbox: bool,
    limit: int | None,
    say: Callable[[str], None] | None,
    consent: Consent,
) -> None:
    from .calls import Calls
    from .clients import Clients

    plan, code, state = setup.plan, setup.code, history.state
    with active(code), ExitStack() as stack:
        address = stack.enter_context(serve(*with_batches(setup.services()))) if sandbox else None
        clients = Clients(plan, address, consent)
        writer.append("run.started", {"address": clients.address, "limit": limit})
        history.catch_up()
        journal = Journal(writer, history)
        calls = Calls(journal, plan, clients)
        check = partial(unrepeatable, code, history.path) if code and code.files and not sandbox else None
        alone = bool(state.rehearsal.get("cut_short")) and not state.counts["unit.finished"]
        first_units = FirstUnits(journal, check, calls.width, alone=alone) if check or alone else None
        first_drops = None if sandbox else FirstDrops(journal, setup.study.setup_faults, plan.size().unit)
        performer = LivePerformer(
            journal,
            calls,
            keys=known_keys(plan),
            limit=limit,
            earlier=earlier,
            first_units=first_units,
            first_drops=first_drops,
        )
        progress = Progress(state, plan, limit, say, journal.notices) if say else None
        with stamper.at_intervals():
            pause = supervise(performer.execute(setup.study, plan, history), journal, progress)
    if pause:
        # Salted, as its message can quote a provider's error, which may have to be withheld.
        writer.append("run.paused", labelled({**pause._asdict(), "units_ended": state.units_ended}))
        if pause.cause != "interrupt":  # Whoever pressed Ctrl-C does not want to wait.
            stamper.try_to_stamp("The next run will ask again.")
    else:
        writer.append("study.finished", _tally(state))
        stamper.stamp_the_end()
    if isinstance(error := journal.error, CheckFailed | RunStopped | NotAllowed):
        raise error
    if pause:
        cause = f"the study raised {explain(error)}" if error else pause.message
        raise RunStopped(
            f"The run stopped early: {cause}. {_NEXT_STEP[pause.cause]}\n{describe_head(_head(history.path))}"
        ) from error


def _tally(state: State) -> dict[str, dict[str, int]]:
    return {"tally": {type: state.counts[type] for type in TALLIED if state.counts[type]}}


def describe_head(head: Receipt) -> str:
    return f"Head: event {head.seq}, {head.hash}"


def _head(path: Path) -> Receipt:
    event = last_event(path)
    return Receipt(event.seq, event.hash)
