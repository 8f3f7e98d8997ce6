"""The result of the contagion study."""

from collections.abc import Sequence

from ..results import Figure, Section
from . import sections, wording
from .findings import Findings


class ContagionResult(Findings):
    def headline(self) -> str:
        return wording.headline(self)

    def sections(self) -> Sequence[Section]:
        return sections.sections(self)

    def figures(self) -> Sequence[Figure]:
        from .figures import figures

        return figures(self)
