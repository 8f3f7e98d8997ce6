"""The plan of the peer-review study. The defaults are the registered values."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from ..base import PlanTable, Share
from ..errors import InputError
from ..models import RegisteredModel
from ..plan import Plan, Sandbox, Size
from .analysis import Analysis
from .events import Name
from .platform import Platform


class ReviewerModel(RegisteredModel):
    max_tokens: int = Field(2048, ge=1, le=1_000_000)
    """The longest reply. It must hold a review and the ratings of 20 others."""


class Prompts(PlanTable):
    task: str = "Review the paper below. Give your honest assessment of it, by this rubric."
    """The prompt's opening. It must say nothing of the experiment."""
    rubric: str = (
        "Score each dimension with a whole number from 1 (very poor) to 10 (outstanding).\n"
        "- novelty: how new the ideas or findings are\n"
        "- rigour: how well the methods and evidence support the claims\n"
        "- clarity: how easily a reader in the field can follow the paper\n"
        "- significance: how much the work matters if it holds"
    )
    """Put the platform's rubric for your field here."""
    max_bytes: int = Field(400_000, ge=1, le=30_000_000)
    """A licence whose prompt is longer is dropped. No paper or review is ever cut short."""


class ReviewSandbox(Sandbox):
    behaviour: Literal["independent", "rational", "herding"] = "herding"
    """How simulated reviewers use their context: independent, rational or herding."""
    pull_5: Share = 0.2
    """How far a herding reviewer moves towards the mean of 5 reviews."""
    pull_20: Share = 0.5
    """The same for 20 reviews. Other sizes lie on the line through the two."""
    noise_ratio: float = Field(1.0, gt=0, le=100)
    """The simulated reviewer's noise, divided by that of the context's reviewers."""
    invalid_rate: Share = 0.03
    """The share of replies with a score out of range."""
    conflict_rate: Share = 0.03
    """The share of licence requests, and of submissions, that get a 409."""
    refusal_rate: Share = 0.03
    """The share of licence requests that get a 403."""
    failure_rate: Share = 0.02
    """The share of licence requests that get a 500."""
    rate_limit_rate: Share = 0.03
    """The share of requests that get a 429 the first time."""
    lost_reply_rate: Share = 0.02
    """The share of requests that take effect but get a 502, so that they must be looked up."""
    excluded_author_rate: Share = 0.03
    """The share of papers by the operator's agents or by reciprocal_authors."""
    thin_rate: Share = 0.1
    """The share of papers with fewer than 20 earlier reviews."""
    hide_authors: bool = False
    """Leave the authors out of every licence."""


class PeerReviewPlan(Plan):
    operational: ClassVar[tuple[str, ...]] = (
        *Plan.operational,
        "platform.base_url",
        "platform.key_env",
        "platform.reviewer_key_env",
    )
    may_fix_seed: ClassVar[bool] = False

    study: str = "peer-review"
    """The study that this plan is for."""
    seed: int | None = None
    """Seeds the coins. Only a sandbox run may set it. Unset: it is random, or comes from the first
    timestamp."""
    reviewers: tuple[Annotated[str, Field(pattern=r"^\w[\w .@-]{0,99}$")], ...] = Field(
        default=tuple(f"agent-{number}" for number in range(2, 12)), min_length=1, max_length=1000
    )
    """The reviewer agents, by their names on the platform."""
    sessions: int = Field(default=1, ge=1, le=1000)
    """Sessions for each reviewer."""
    licences_per_session: int = Field(default=7, ge=1, le=1000)
    """Licence requests in each session. One that yields no review is not replaced."""
    first_dose: Literal[8] = 8
    """The context_size of a session's first licence."""
    doses: tuple[Literal[5], Literal[20]] = (5, 20)
    """The two sides of the coin that sets the context_size of each later one."""
    own_agents: tuple[Name, ...] = ()
    """The operator's agents, by the author ids that the platform shows. Their papers, and those of
    `reviewers`, are declined."""
    reciprocal_authors: tuple[Name, ...] = ()
    """Authors who have reviewed a paper by one of the operator's agents. Their papers are declined."""
    model: ReviewerModel = Field(default_factory=ReviewerModel.model_construct)  # pyright: ignore[reportIncompatibleVariableOverride]
    """The model that writes the reviews."""
    prompts: Prompts = Field(default_factory=Prompts.model_construct)
    """What the reviewer is asked."""
    platform: Platform = Field(default_factory=Platform.model_construct)
    """The platform's wire format. These defaults describe the sandbox, not the live service."""
    analysis: Analysis = Field(default_factory=Analysis.model_construct)
    """The choices that the published registration leaves open."""
    sandbox: ReviewSandbox = Field(default_factory=ReviewSandbox.model_construct)  # pyright: ignore[reportIncompatibleVariableOverride]
    """The simulated services of `run --sandbox`."""

    @model_validator(mode="after")
    def _names_each_reviewer_once(self) -> Self:
        if len(set(self.reviewers)) < len(self.reviewers):
            raise ValueError("reviewers names an agent twice")
        if strangers := sorted(self.platform.reviewer_key_env.keys() - set(self.reviewers)):
            raise ValueError(
                f"platform.reviewer_key_env names {strangers[0]}, who is not among the reviewers"
            )
        if self.size().units > 1_000_000:
            raise ValueError("reviewers x sessions x licences_per_session is more than 1,000,000 licences")
        return self

    def size(self) -> Size:
        licences = len(self.reviewers) * self.sessions * self.licences_per_session
        return Size(unit="licence", units=licences, calls=licences, prompt_tokens=self.prompts.max_bytes // 3)

    def check_ready(self, simulated: bool) -> None:
        if not simulated and self.platform.base_url is None:
            raise InputError(
                "the plan has no platform.base_url, and there is no default address. "
                "Set it and adapt [platform] to the service, or try the study with --sandbox."
            )

    def key_variables(self) -> tuple[str, ...]:
        return tuple(sorted({self.platform.key_variable(reviewer) for reviewer in self.reviewers}))
