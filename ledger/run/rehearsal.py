"""A short trial against the sandbox, in a throwaway ledger, before any money is spent."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ...schemas.errors import InputError, RunStopped
from ...schemas.events import Question
from ...schemas.plan import Operations, Plan
from ..log.writer import Ledger
from ..sandbox.server import serve
from .clients import Clients
from .history import read_history
from .live import LiveRun
from .reexecution import reexecute
from .registration import Entry, frozen_battery, registration
from .study import Study, explain
from .supervise import supervise

_OPERATIONS = Operations(max_calls=100, max_usd=1e9, retries=20, backoff_seconds=0, max_backoff_seconds=0)
_FAILED = "The rehearsal failed, so nothing was spent: "


def rehearse(study: Study, plan: Plan, questions: Sequence[Question]) -> Entry:
    """Run the first unit, then execute it again from its log, as a resume and the audit will."""
    calm = plan.sandbox.model_copy(update={"block": (), "refuse": (), "fault_rate": 0, "latency_ms": 0})
    plan = plan.model_copy(update={"sandbox": calm, "operations": _OPERATIONS})
    with (
        TemporaryDirectory() as folder,
        Ledger(path := Path(folder, "rehearsal.jsonl")) as ledger,
        serve(*study.sandbox(plan, questions)) as address,
    ):
        ledger.append_many([registration(study, plan, simulated=True), *frozen_battery(questions)])
        run = LiveRun(plan, read_history(path), ledger, Clients(_OPERATIONS, address), limit=1)
        pause = supervise(run, study)
        if pause and pause.cause == "interrupt":
            raise RunStopped("The rehearsal was interrupted. Nothing was spent.")
        if pause and pause.cause not in ("limit", "max_calls"):
            raise InputError(f"{_FAILED}{explain(run.error) if run.error else pause.message}") from run.error
        history = read_history(path)
        if problem := reexecute(study, plan, history).problem:
            raise InputError(
                f"{_FAILED}the study is not deterministic. Use run.draw, and no clock.\n{problem}."
            )
    return "rehearsal.passed", {"units": len(history.state.units), "calls": history.state.spend.calls}
