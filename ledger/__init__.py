"""The write side: the log, runs, the built-in studies and the sandbox."""

from typing import TYPE_CHECKING

from ..schemas.lazy import exports

if TYPE_CHECKING:
    from ..schemas.plan import Model, Plan, Size
    from .checkpoints import checkpoint
    from .log.verify import verify
    from .log.writer import Ledger
    from .record.clients import record_anthropic, record_httpx
    from .run.http import Service
    from .run.runner import run_study, stop_study
    from .run.signals import Blocked, Dropped
    from .run.status import status
    from .run.steps import Run
    from .run.study import Study

__all__ = [
    "Blocked", "Dropped", "Ledger", "Model", "Plan", "Run", "Service", "Size", "Study", "checkpoint",
    "record_anthropic", "record_httpx", "run_study", "status", "stop_study", "verify",
]  # fmt: skip
__getattr__ = exports(
    __name__,
    {
        "..schemas.plan": ["Model", "Plan", "Size"],
        ".checkpoints": ["checkpoint"],
        ".log.verify": ["verify"],
        ".log.writer": ["Ledger"],
        ".record.clients": ["record_anthropic", "record_httpx"],
        ".run.http": ["Service"],
        ".run.runner": ["run_study", "stop_study"],
        ".run.signals": ["Blocked", "Dropped"],
        ".run.status": ["status"],
        ".run.steps": ["Run"],
        ".run.study": ["Study"],
    },
)
