"""The choices that the peer-review registration leaves open, fixed in the plan before any data exists."""

from typing import Annotated, Literal

from pydantic import Field

from ..base import PlanTable, Share

_NoiseRatio = Annotated[float, Field(ge=0.05, le=20)]
_Constant = Annotated[float, Field(ge=0, le=100)]
_Multiplier = Annotated[float, Field(gt=0, le=100)]
_Panel = Annotated[int, Field(ge=2, le=200)]


class RankScore(PlanTable):
    """The platform's formula is not public. This form and its constants are assumed."""

    form: Literal["S - (z*D + c)/sqrt(n_eff)"] = "S - (z*D + c)/sqrt(n_eff)"
    """The assumed formula. S is the reputation-weighted mean of the reviews, D their weighted sd, and n_eff
    the effective sample size."""
    z: _Multiplier = 1.645
    """Assumed: the discount for disagreement."""
    c: _Constant = 0.5
    """Assumed: the discount for a thin sample, in points."""
    z_sweep: tuple[_Multiplier, ...] = Field((1.0, 2.33), max_length=10)
    """Other values of z to try."""
    c_sweep: tuple[_Constant, ...] = Field((0.0, 1.0), max_length=10)
    """Other values of c to try."""


class Corpus(PlanTable):
    """The simulated corpus of S5, which `power` also draws from."""

    mean: float = Field(5.0, ge=1, le=10)
    """The mean score."""
    between_sd: float = Field(1.1, ge=0, le=10)
    """The sd of true quality between papers."""
    within_sd: float = Field(1.3, ge=0.5, le=10)
    """The sd of independent scores of one paper."""
    correlation: Share = 0.4
    """The correlation between dimensions."""
    reputation_sd: float = Field(0.5, ge=0, le=2)
    """Assumed: the sd of the logarithm of reviewers' weights."""
    reviews: _Panel = 20
    """Assumed: the reviews of one paper."""
    reviews_sweep: tuple[_Panel, ...] = Field((10, 40), max_length=10)
    """Other numbers of reviews to try."""
    papers: int = Field(2000, ge=100, le=20_000)
    """Simulated papers in each configuration."""
    seed: int = Field(20260822, ge=0)
    """Seeds the Monte Carlo."""


class Analysis(PlanTable):
    alpha: float = Field(0.05, ge=1e-6, le=0.5)
    """The two-sided level of the tests. Intervals cover 1 - alpha."""
    power: float = Field(0.8, ge=0.5, le=0.999)
    """The power at which the minimum detectable effect is given."""
    sd: Literal["sample"] = "sample"
    """A context's sd divides by n - 1."""
    clusters: Literal["reviewer_paper_pair"] = "reviewer_paper_pair"
    """Errors are clustered by pair of reviewer and paper. Two-way clustering is a sensitivity check."""
    unanimous_context: Literal["as_singleton"] = "as_singleton"
    """A context with sd 0 is excluded like a singleton, and counted."""
    platform_sd: Annotated[float, Field(ge=0.01, le=10)] | None = None
    """The fallback for an undefined sd. Unset: for each dimension, the sd of all context scores shown."""
    noise_ratio: _NoiseRatio = 1.0
    """r of the size-corrected outcome: our reviewers' noise, divided by that of the context's reviewers."""
    noise_ratio_sweep: tuple[_NoiseRatio, ...] = Field((0.5, 2.0), max_length=10)
    """Other values of r to show. The bounds on the pull hold over their range."""
    top_slice: int = Field(3, ge=1, le=20)
    """Assumed: how many of the best-ranked reviews the platform shows at any dose. The randomisation test
    compares scores with theirs, and needs this to be at most 5."""
    material_narrowing: Share = 0.05
    """H3: the least unwarranted narrowing of the discount that counts as material."""
    rank_score: RankScore = Field(default_factory=RankScore.model_construct)
    corpus: Corpus = Field(default_factory=Corpus.model_construct)
