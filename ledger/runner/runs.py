"""Starting, resuming and stopping a study."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...schemas.errors import CheckFailed, InputError, RunStopped
from ...schemas.events import Question
from ...schemas.plan import Plan
from ..log.reader import StrPath, last_event
from ..log.writer import Ledger, Receipt
from ..sandbox.server import serve
from ..steps.history import History, read_history
from ..steps.reexecution import reexecute
from ..steps.signals import explain
from ..steps.state import State
from ..study.battery import checked_battery
from ..study.definition import Study, StudyFile, find_study, load_study_file
from ..study.plans import check_plan, read_plan
from .caps import with_caps, worst_case_usd
from .collector import collecting_rarely
from .lock import sole_runner
from .registration import changes_on_resume, frozen_battery, registration

_RAISE_THE_CAP = "Raise it under [operations] in a plan file, and run again with --plan FILE --amend REASON."
_NEXT_STEP = {
    "limit": "Run it again with a higher --limit, or none, to go on.",
    "max_calls": _RAISE_THE_CAP,
    "max_usd": _RAISE_THE_CAP,
    "error": "Every reply so far is logged. Mend the study, and resume with --amend REASON.",
    "service": "Nothing was dropped for this. Once the cause is gone, type the same command to go on.",
    "interrupt": "Type the same command to go on.",
}


@collecting_rarely()
def run_study(
    ledger: StrPath,
    plan: StrPath | Plan | None = None,
    *,
    study: StrPath | None = None,
    sandbox: bool = False,
    limit: int | None = None,
    amend: str | None = None,
    register_only: bool = False,
    say: Callable[[str], None] | None = None,
    confirm: Callable[[], object] = lambda: None,
) -> Receipt:
    """Start a study or resume it, and return the ledger's head. Raises `RunStopped` if it ends unfinished.

    `study` is the file of a user's study. `say` receives notices and progress. `confirm` is called before
    the first real spending, and raises to prevent it.
    """
    path, file = Path(ledger), load_study_file(Path(study)) if study else None
    tell: Callable[[str], None] = say or (lambda _: None)
    with ExitStack() as lock:
        if existed := path.exists() and path.stat().st_size:
            lock.enter_context(sole_runner(path))
        history = read_history(path) if existed else History(path)
        state = history.state
        definition, chosen, folder = _choose_plan(path, plan, file, state)
        if state.registration is None:
            entries = [registration(definition, chosen, simulated=sandbox, file=file)]
        else:
            entries = changes_on_resume(definition, chosen, file, state, amend)
            mended = file is not None and file.sha256 != state.study_sha256
            if mended or (state.pause and state.pause["cause"] == "error"):
                _check_fit(path, definition, chosen)
        amends = any(type == "study.amended" for type, _ in entries)
        if amend and not amends:
            tell("Nothing differs from the registered plan, so no amendment is logged.")
        if register_only and state.spend.calls:
            tell("Calls have been made already, so a checkpoint taken now does not come before the data.")
        if state.stage in ("finished", "stopped"):
            if amends:
                with Ledger(path) as writer:
                    writer.append_many(entries)
            tell(f"The study is {state.stage}. No call was made.")
            return _head(path)

        _check_world(path, state, sandbox)
        questions = [Question.model_validate(row) for row in state.questions or ()]
        if not questions:
            questions = checked_battery(chosen, folder)
            entries += frozen_battery(questions)
        if not register_only:
            _check_ready(chosen, sandbox)
        tell(_cost(chosen, state, sandbox))
        if not state.counts["rehearsal.passed"] or entries:
            from .rehearsal import rehearse

            entries.append(rehearse(definition, chosen, questions))
            tell("The rehearsal against the sandbox passed.")
        if not (sandbox or register_only or state.counts["run.started"]):
            confirm()
        with Ledger(path) as writer:
            if not existed:
                lock.enter_context(sole_runner(path))
                if read_history(path).state.registration:
                    raise InputError(f"Another process has begun {path} meanwhile. Type the command again.")
            writer.append_many([*_interrupted(state), *entries])
            if not register_only:
                _execute(definition, chosen, questions, history, writer, sandbox, limit, say)
        return _head(path)


def stop_study(ledger: StrPath, reason: str) -> Receipt:
    """End a study early and for good, on the record."""
    path = Path(ledger)
    if not reason.strip():
        raise InputError("Give a reason. The disclosure quotes it.")
    path.stat()
    with sole_runner(path):
        state = read_history(path).state
        if state.stage != "unfinished":
            raise InputError(f"{path} holds no unfinished study to stop: it is {state.stage}.")
        with Ledger(path) as writer:
            writer.append_many(
                [
                    *_interrupted(state),
                    ("study.stopped", {"reason": reason, "units_ended": state.units_ended}),
                ]
            )
    return _head(path)


def _choose_plan(
    path: Path, given: StrPath | Plan | None, file: StudyFile | None, state: State
) -> tuple[Study, Plan, Path]:
    """The study, its plan with caps filled in, and the folder that the plan's files are relative to."""
    if state.stage == "imported" or (state.stage == "unregistered" and state.spend.calls):
        raise InputError(f"{path} holds imported or recorded data. Run the study in a new ledger.")
    if given is not None and not isinstance(given, Plan):
        study, plan = read_plan(Path(given), file)
        return study, with_caps(plan, state), Path(given).parent
    values = given.model_dump(mode="json") if given else state.plan
    if file and not values.get("study"):
        values = {**values, "study": file.study.name}
    if not values:
        raise InputError(
            f"{path} has no registered plan. Give one with --plan; `studyledger init` writes it."
        )
    study = find_study(values["study"], file)
    return study, with_caps(check_plan(study, values, "The plan"), state), Path()


def _check_fit(path: Path, study: Study, plan: Plan) -> None:
    """A resume skips the units that have ended. After a fault or an edit, they are executed again first."""
    if problem := reexecute(study, plan, read_history(path)).problem:
        raise InputError(f"The study does not fit {path}, so nothing was changed: {problem}.")


def _check_world(path: Path, state: State, sandbox: bool) -> None:
    simulated = state.registration["simulated"] if state.registration else sandbox
    if simulated and not sandbox:
        raise InputError(
            f"{path} is simulated, for life. Add --sandbox, or start a new ledger for a real run."
        )
    if sandbox and not simulated:
        raise InputError(
            f"{path} is real, for life. Leave out --sandbox, or start a new ledger for a simulated run."
        )


def _check_ready(plan: Plan, sandbox: bool) -> None:
    from .clients import provider_address, read_key

    plan.check_ready(sandbox)
    if not sandbox:
        provider_address(plan.operations)
        for variable in ("ANTHROPIC_API_KEY", *plan.key_variables()):
            read_key(variable)


def _cost(plan: Plan, state: State, sandbox: bool) -> str:
    size, caps = plan.size(), plan.operations
    text = (
        f"{plan.study}: {size.units:,} {size.unit}s, {size.calls:,} calls. "
        f"Worst-case cost ${worst_case_usd(plan):,.2f}, "
        f"capped at {caps.max_calls:,} attempts and ${caps.max_usd:,.2f}."
    )
    if state.spend.calls:
        text += f" Resuming after {state.spend.calls:,} attempts and ${state.spend.usd:,.4f}."
    return f"SIMULATED: nothing is spent. {text}" if sandbox else text


def _interrupted(state: State) -> list[tuple[str, dict[str, Any], str | None]]:
    """An outcome for each attempt that an earlier process left without one."""
    pending = (
        ("model.interrupted", state.spend.in_flight),
        ("http.interrupted", sorted(state.http_in_flight)),
    )
    return [(type, {"attempt": attempt}, key) for type, attempts in pending for key, attempt in attempts]


def _execute(
    study: Study,
    plan: Plan,
    questions: list[Question],
    history: History,
    writer: Ledger,
    sandbox: bool,
    limit: int | None,
    say: Callable[[str], None] | None,
) -> None:
    from .clients import Clients
    from .live import LiveRun
    from .progress import Progress
    from .supervise import supervise

    with ExitStack() as stack:
        address = stack.enter_context(serve(*study.services(plan, questions))) if sandbox else None
        clients = Clients(plan.operations, address)
        writer.append("run.started", {"address": clients.address, "limit": limit})
        history.catch_up()
        run = LiveRun(plan, history, writer, clients, limit)
        pause = supervise(run, study, Progress(history.state, plan, limit, say) if say else None)
    if pause:
        head = writer.append("run.paused", {**pause._asdict(), "units_ended": history.state.units_ended})
    else:
        head = writer.append("study.finished", {})
    if isinstance(run.error, CheckFailed | RunStopped):
        raise run.error
    if pause:
        cause = f"the study raised {explain(run.error)}" if run.error else pause.message
        raise RunStopped(
            f"The run stopped early: {cause}. {_NEXT_STEP[pause.cause]}\n{describe_head(head)}"
        ) from run.error


def describe_head(head: Receipt) -> str:
    return f"Head: event {head.seq}, {head.hash}"


def _head(path: Path) -> Receipt:
    event = last_event(path)
    return Receipt(event.seq, event.hash)
