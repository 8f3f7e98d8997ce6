"""The events and observations of the peer-review study."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..events import EventData, Record

DIMENSIONS = ("novelty", "rigour", "clarity", "significance")
MAX_CONTEXT = 100


def _whole(value: Any) -> Any:
    """JSON does not tell 7.0 from 7. Anything else, such as 7.5, "7" or true, is left to be refused."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Score = Annotated[int, Field(strict=True, ge=1, le=10), BeforeValidator(_whole)]
Rating = Annotated[int, Field(strict=True, ge=1, le=5), BeforeValidator(_whole)]
Ordinal = Annotated[int, Field(strict=True, ge=0, le=1_000_000_000), BeforeValidator(_whole)]
Name = Annotated[str, Field(min_length=1, max_length=500)]


class Scores(Record):
    novelty: Score
    rigour: Score
    clarity: Score
    significance: Score


class ContextScores(Record):
    """Null where the review gave no score on a dimension."""

    novelty: Score | None = None
    rigour: Score | None = None
    clarity: Score | None = None
    significance: Score | None = None

    @model_validator(mode="after")
    def _has_a_score(self) -> Self:
        if all(score is None for _, score in self):
            raise ValueError("a shown review needs at least one score")
        return self


class ContextReview(Record):
    """An earlier review that the reviewer was shown."""

    scores: ContextScores
    id: Name | None = None
    rank: Ordinal | None = None
    """Its peer rank among the paper's reviews, from 1 for the best."""
    correctness: Rating | None = None
    """The reviewer's rating of it."""
    thoroughness: Rating | None = None
    """The reviewer's rating of it."""


class SubmittedReview(Record):
    """One submitted review, with what the platform returned to its licence."""

    reviewer: Name
    paper: Name
    dose: Annotated[Literal[5, 8, 20], BeforeValidator(_whole)]
    """The context size that was asked for."""
    scores: Scores
    context: list[ContextReview] = Field(max_length=MAX_CONTEXT)
    """The reviews that were shown, in order. Their number is the realized context size."""
    session: Ordinal | None = None
    position: Ordinal | None = None
    """The licence's place in its session, from 1."""
    coin: Annotated[Literal[5, 20] | None, BeforeValidator(_whole)] = None
    """How the coin fell. Null for a session's first licence."""
    platform_id: Name | None = None
    """The platform's id for the review."""
    text: str | None = None
    simulated: bool = False
    """The review comes from the sandbox."""

    @model_validator(mode="after")
    def _follows_the_coin(self) -> Self:
        if self.coin not in (None, self.dose):
            raise ValueError(f"coin is {self.coin} but dose is {self.dose}")
        return self


class Observation(SubmittedReview):
    """One submitted review, with what the platform returned to its licence: a line of an observation file."""

    seed: Name | None = None
    """The run's seed. The coin is 5 if the SHA-256 of `<seed>/dose/<reviewer>/<session>/<position>/0` is
    less than that of the same text ending in 1, and else 20."""


class SlotEvent(EventData):
    """Its key ends in `<reviewer>/<session>/<position>`, which also names the unit."""

    reviewer: str
    session: int
    position: int


class CoinFlipped(SlotEvent):
    """The dose of a later licence, on disk before the request leaves. The key is `dose/<slot>`."""

    type = "coin.flipped"
    dose: Literal[5, 20]


class LicenceRequested(SlotEvent):
    """The slot is used up from here on. The key is `licence/<slot>`."""

    type = "licence.requested"
    dose: Literal[5, 8, 20]
    reference: str
    """The name under which the request can be looked up."""


class LicenceGranted(SlotEvent):
    """What was read from the platform's reply. The key is `licence/<slot>`."""

    type = "licence.granted"
    paper: str
    authors: list[str] | None
    """Null if the platform does not show them."""
    context_size: int
    """How many reviews came."""


class LicenceDeclined(SlotEvent):
    """The paper may not be reviewed. The key is `licence/<slot>`."""

    type = "licence.declined"
    cause: Literal["own_paper", "reciprocal_pair"]
    author: str


class PlatformConflict(SlotEvent):
    """The platform answered 409. The key is `<stage>/<slot>`."""

    type = "platform.conflict"
    stage: Literal["licence", "submission", "decline"]


class ReviewSubmitted(SubmittedReview, EventData):
    """The platform accepted a review. The key is `review/<slot>`."""

    type = "review.submitted"


class ReviewUnaccepted(SubmittedReview, EventData):
    """A review was submitted, and is not known to have been accepted. The key is `review/<slot>`."""

    type = "review.unaccepted"


class ReviewImported(Observation, EventData):
    """A review from a file. The key is `review/<hash of its values>/<nth such row of the file>`."""

    type = "review.imported"
