"""The numbers of the peer-review result, which its wording, sections and figures show."""

from typing import NamedTuple

from pydantic import computed_field

from ...schemas.peer_review.analysis import Analysis
from ..results import Result
from ..statistics.regression import Estimate
from .attrition import Attrition
from .describe import Arm, Balance, ConflictReply, Conflicts, Licences, Sizes
from .findings import Findings
from .institution import Consequence
from .primary import Detectable, Exclusions, Sensitivity


class Labelled(NamedTuple):
    label: str
    estimate: Estimate
    registered: bool
    """Whether the registration names this analysis."""


class ResultNumbers(Findings, Result):
    """Its fields are the JSON of `analyse`."""

    ran_to_its_end: bool
    """If not, there are estimates and no verdicts."""
    departures: tuple[str, ...]
    """How the plan differs from the published registration. With any, the study is a variant of it."""
    reviewers: int
    """The agents in the registered test."""
    sensitivity: Sensitivity
    detectable: Detectable
    detectable_size_corrected: Detectable
    exclusions: Exclusions
    attrition: Attrition
    arms: tuple[Arm, ...]
    sizes: tuple[Sizes, ...]
    balance: Balance
    s5_sweep: tuple[Consequence, ...]
    licences: tuple[Licences, ...]
    conflicts: tuple[Conflicts, ...]
    conflict_replies: tuple[ConflictReply, ...]
    reciprocal_authors_listed: int
    """If the plan lists none, no paper was checked for a reciprocal pair."""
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
        return self.registered_estimates() + self.sensitivity_estimates()

    def registered_estimates(self) -> list[Labelled]:
        return [
            Labelled("Registered", self.primary, True),
            Labelled("Registered, platform-wide sd fallback", self.sensitivity.platform_sd, True),
        ]

    def sensitivity_estimates(self) -> list[Labelled]:
        """The checks that the registration does not name."""
        checks, r = self.sensitivity, self.settings.noise_ratio
        repeated = self.attrition.with_unaccepted
        named = [
            ("Two-way clusters", checks.two_way),
            *([("With unaccepted reviews", repeated.primary)] if repeated else []),
            (f"Size-corrected, r = {r:g}", self.size_corrected),
            *((f"Size-corrected, r = {each.r:g}", each) for each in self.noise_ratios if each.r != r),
            ("Size-corrected, unanimous kept", checks.unanimous_kept),
            ("Size-corrected, two-way clusters", checks.size_corrected_two_way),
            *([("Size-corrected, with unaccepted", repeated.size_corrected)] if repeated else []),
        ]
        return [Labelled(label, estimate, False) for label, estimate in named]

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
