"""Statistics, the audit and the report."""

from typing import TYPE_CHECKING

from ..schemas.lazy import exports

if TYPE_CHECKING:
    from .analysis import analyse
    from .auditor.checks import audit
    from .power.grid import power_of
    from .publish.package import write_package
    from .publish.registration import write_registration
    from .report.charts import forest_plot
    from .report.page import write_report
    from .results import Figure, Result, Section, Table, summary
    from .statistics.clustered import Effect, holm
    from .statistics.contrasts import contrast, slope

__all__ = [
    "Effect",
    "Figure",
    "Result",
    "Section",
    "Table",
    "analyse",
    "audit",
    "contrast",
    "forest_plot",
    "holm",
    "power_of",
    "slope",
    "summary",
    "write_package",
    "write_registration",
    "write_report",
]
__getattr__ = exports(
    __name__,
    {
        ".analysis": ["analyse"],
        ".auditor.checks": ["audit"],
        ".power.grid": ["power_of"],
        ".report.charts": ["forest_plot"],
        ".publish.package": ["write_package"],
        ".publish.registration": ["write_registration"],
        ".report.page": ["write_report"],
        ".statistics.clustered": ["Effect", "holm"],
        ".statistics.contrasts": ["contrast", "slope"],
        ".results": ["Figure", "Result", "Section", "Table", "summary"],
    },
)
