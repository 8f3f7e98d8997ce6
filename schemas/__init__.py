"""What a plan and an event look like."""

from typing import TYPE_CHECKING

from .errors import CheckFailed, InputError, RunStopped, StudyLedgerError
from .lazy import exports

if TYPE_CHECKING:
    from .base import PlanTable
    from .models import Model
    from .plan import Plan, Size

__all__ = [
    "CheckFailed",
    "InputError",
    "Model",
    "Plan",
    "PlanTable",
    "RunStopped",
    "Size",
    "StudyLedgerError",
]
__getattr__ = exports(__name__, {".plan": ["Model", "Plan", "PlanTable", "Size"]})
