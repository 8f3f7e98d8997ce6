"""The result of the peer-review study. Its fields are the JSON of `analyse`."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import computed_field

from ...schemas.peer_review.analysis import Analysis
from ..results import Figure, Result, Section
from ..statistics.regression import Estimate
from .describe import Arm, Balance, Conflicts, Licences, Sizes
from .findings import Findings
from .institution import Consequence
from .primary import Detectable, Exclusions, Sensitivity


class Labelled(NamedTuple):
    label: str
    estimate: Estimate
    registered: bool
    """Whether the registration names this analysis."""


class PeerReviewResult(Findings, Result):
    sensitivity: Sensitivity
    detectable: Detectable
    detectable_size_corrected: Detectable
    exclusions: Exclusions
    arms: tuple[Arm, ...]
    sizes: tuple[Sizes, ...]
    balance: Balance
    s5_sweep: tuple[Consequence, ...]
    licences: tuple[Licences, ...]
    conflicts: tuple[Conflicts, ...]
    settings: Analysis

    @computed_field
    @property
    def tests_disagree(self) -> bool:
        """Whether the registered and the size-corrected test give different verdicts on H1."""
        return self.verdicts.h1 != self.verdicts.h1_size_corrected

    @computed_field
    @property
    def authors_unchecked(self) -> int:
        """Licences for which own papers and reciprocal pairs could not be checked."""
        return sum(row.authors_unchecked for row in self.licences)

    def primary_estimates(self) -> list[Labelled]:
        """Dose 20 minus dose 5 in absolute deviation. Negative supports H1."""
        other_ratios = [each for each in self.noise_ratios if each.r != self.settings.noise_ratio]
        return [
            Labelled("Registered", self.primary, True),
            Labelled("Registered, two-way clusters", self.sensitivity.two_way, False),
            Labelled("Registered, platform-wide sd fallback", self.sensitivity.platform_sd, True),
            Labelled(f"Size-corrected, r = {self.settings.noise_ratio:g}", self.size_corrected, False),
            *(Labelled(f"Size-corrected, r = {each.r:g}", each, False) for each in other_ratios),
            Labelled("Size-corrected, unanimous kept", self.sensitivity.unanimous_kept, False),
        ]

    def secondary_estimates(self) -> list[Labelled]:
        """Each has its own units."""
        tests = self.secondary
        return [
            Labelled("S1 signed deviation", tests.s1_signed, True),
            Labelled("S2 curvature at dose 8", tests.s2_curvature, True),
            Labelled("S3 dose by dispersion", tests.s3_interaction, True),
            Labelled("S4 correctness, variance", tests.s4_correctness.spread, True),
            Labelled("S4 correctness, mean", tests.s4_correctness.level, True),
            Labelled("S4 thoroughness, variance", tests.s4_thoroughness.spread, True),
            Labelled("S4 thoroughness, mean", tests.s4_thoroughness.level, True),
            Labelled("H2 asymmetry", tests.h2_asymmetry, True),
        ]

    def headline(self) -> str:
        from .wording import headline

        return headline(self)

    def sections(self) -> Sequence[Section]:
        from .sections import sections

        return sections(self)

    def figures(self) -> Sequence[Figure]:
        from .figures import figures

        return figures(self)
