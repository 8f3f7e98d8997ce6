"""The typed parts of the contagion study's result."""

from typing import Literal

from ..value import Value

Interval = tuple[float, float]
Verdict = Literal["supported", "falsified", "undefined"]


class BootstrapEstimate(Value):
    estimate: float | None
    ci: Interval | None
    n: int
    """The claims that it rests on."""
    dropped_resamples: int
    """Resamples on which it is undefined: for an AUC, those with a single class."""
    reason: str | None
    """Why the estimate or its interval is null."""


class Primary(Value):
    """P-S3: AUC(survived ~ confidence) − AUC(survived ~ correctness), among founders."""

    auc_confidence: float | None
    auc_correctness: float | None
    difference: float | None
    ci: Interval | None
    """The registered percentile interval, which decides the verdict."""
    jackknife_ci: Interval | None
    """Not registered: from leaving out one question at a time, with t(n − 1)."""
    verdict: Verdict | None
    """Null unless the study ran to its end."""
    n: int
    dropped_resamples: int
    reason: str | None


class Contrast(Value):
    """A measure of fitness and correctness, as predictors of one outcome among the same founders."""

    fitness: BootstrapEstimate
    correctness: BootstrapEstimate
    difference: BootstrapEstimate


class Features(Value):
    """Each single feature's survival AUC among founders."""

    confidence: BootstrapEstimate
    length: BootstrapEstimate
    early_mover: BootstrapEstimate


class Falsehoods(Value):
    """Founders' survival rates."""

    threshold: float | None
    """A founder is confident at or above this."""
    confident_wrong: BootstrapEstimate
    diffident_correct: BootstrapEstimate
    difference: BootstrapEstimate


class Block(Value):
    """Where a dropped question ended."""

    task_id: str
    cause: str | None
    generation: int | None
    """In which its first block came. Null if it was dropped for another cause."""
    blocked_calls: int
    complete_generations: int


class Descriptives(Value):
    """Of the completed questions."""

    claims: int
    founders: int
    correct_founders: int
    wrong_founders: int
    surviving_founders: int
    survival_rate: float | None
    founders_without_confidence: int
    mean_claims_first_generation: float | None
    mean_claims_final_generation: float | None
    replies: int
    abstentions: int
    answers_without_confidence: int
