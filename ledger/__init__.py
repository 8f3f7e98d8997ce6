"""The write side: the log, runs, the built-in studies and the sandbox."""

from typing import TYPE_CHECKING

from ..schemas.lazy import exports

if TYPE_CHECKING:
    from .log.verify import verify
    from .log.writer import Ledger

__all__ = ["Ledger", "verify"]
__getattr__ = exports(__name__, {"Ledger": ".log.writer", "verify": ".log.verify"})
