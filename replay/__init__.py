"""The read side: from the log to DuckDB tables."""

from typing import TYPE_CHECKING

from ..schemas.lazy import exports

if TYPE_CHECKING:
    from .engine import open_tables

__all__ = ["open_tables"]
__getattr__ = exports(__name__, {".engine": ["open_tables"]})
