"""The work of one process on a study: from `run.started` to its pause or the study's end."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ...schemas.attestations import TALLIED
from ...schemas.errors import CheckFailed, RunStopped
from ..log.reader import last_event
from ..log.writer import Ledger, Receipt
from ..models.keys import known_keys
from ..sandbox.batches import with_batches
from ..sandbox.server import serve
from ..steps.history import History
from ..steps.labels import labelled
from ..steps.signals import explain
from ..steps.state import State
from ..study.code import active
from .consent import Consent, NotAllowed
from .first_drops import FirstDrops
from .first_units import FirstUnits
from .fresh_process import unrepeatable
from .journal import Journal
from .live import LivePerformer
from .progress import Progress
from .reuse import Earlier
from .setup import Setup
from .stamps import Stamper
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


def execute(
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
        writer.append("study.finished", tally(state))
        stamper.stamp_the_end()
    if isinstance(error := journal.error, CheckFailed | RunStopped | NotAllowed):
        raise error
    if pause:
        cause = f"the study raised {explain(error)}" if error else pause.message
        head = describe_head(head_of(history.path))
        raise RunStopped(f"The run stopped early: {cause}. {_NEXT_STEP[pause.cause]}\n{head}") from error


def tally(state: State) -> dict[str, dict[str, int]]:
    return {"tally": {type: state.counts[type] for type in TALLIED if state.counts[type]}}


def describe_head(head: Receipt) -> str:
    return f"Head: event {head.seq}, {head.hash}"


def head_of(path: Path) -> Receipt:
    event = last_event(path)
    return Receipt(event.seq, event.hash)
