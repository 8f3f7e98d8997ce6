"""Statistics, the audit and the report."""

from typing import TYPE_CHECKING

from ..schemas.lazy import exports

if TYPE_CHECKING:
    from .analysis import analyse
    from .auditor.checks import audit
    from .power.grid import power_of
    from .report.page import write_report
    from .results import Figure, Result, Section, Table, summary

__all__ = ["Figure", "Result", "Section", "Table", "analyse", "audit", "power_of", "summary", "write_report"]
__getattr__ = exports(
    __name__,
    {
        ".analysis": ["analyse"],
        ".auditor.checks": ["audit"],
        ".power.grid": ["power_of"],
        ".report.page": ["write_report"],
        ".results": ["Figure", "Result", "Section", "Table", "summary"],
    },
)
