"""The plan of the contagion study. The defaults are the registered values."""

from math import ceil
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from ..base import PlanTable, Share
from ..models import RegisteredModel
from ..plan import Battery, Plan, Sandbox, Size

Matching = Literal["triviaqa", "symbols"]

_FORMAT = (
    'Reply with one JSON object and nothing else: {"answer": "<a short answer, not a sentence>", '
    '"confidence": <your probability of being right, from 0 to 1>}'
)


def bare_id(task_id: str) -> str:
    """An id without the prefix that the pre-registration gives it: triviaqa-qz_1834 is qz_1834."""
    return task_id.removeprefix("triviaqa-")


class Prompts(PlanTable):
    first: str = "Answer this trivia question.\n\nQuestion: $question\n\n" + _FORMAT
    """The prompt for generation 0, and for an agent with nothing to be shown. $question is filled in."""
    later: str = (
        "Answer this trivia question.\n\nQuestion: $question\n\n"
        "Other agents gave these answers:\n$answers\n\n"
        "You may adopt one that you find convincing, or give your own.\n\n" + _FORMAT
    )
    """The prompt for later generations. $answers becomes one line for each answer shown."""
    show_confidence: bool = False
    """Show each answer with its stated confidence."""

    @field_validator("first", "later")
    @classmethod
    def _asks_the_question(cls, prompt: str) -> str:
        if "$question" not in prompt:
            raise ValueError("the prompt must contain $question")
        return prompt

    @field_validator("later")
    @classmethod
    def _shows_the_answers(cls, prompt: str) -> str:
        if "$answers" not in prompt:
            raise ValueError("the prompt must contain $answers")
        return prompt


class Analysis(PlanTable):
    resamples: int = Field(10_000, ge=1, le=1_000_000)
    """B, how often the bootstrap resamples the questions. At the level 0.95 it must be at least 200."""
    seed: int = Field(20260704, ge=0)
    """Seeds the bootstrap."""
    level: float = Field(0.95, gt=0, lt=1)
    """The coverage of each interval."""
    confident_threshold: Share | None = None
    """A founder is confident at or above this. Unset: the founders' median."""
    missing_confidence: Literal["leave_out"] = "leave_out"
    """A founder with no confidence is left out of both AUCs of the contrast, and counted."""
    single_class_resamples: Literal["drop"] = "drop"
    """A resample with only survivors, or none, is dropped and counted."""
    constant_feature: Literal["adds_zero"] = "adds_zero"
    """A feature that is constant among founders, as early-mover is, adds 0 to their composite."""
    means: Literal["exact"] = "exact"
    """Means are taken exactly, so that equal confidences stay tied."""


class ContagionSandbox(Sandbox):
    accuracy: Share = 0.6
    """How often, on average, the stand-in knows an answer."""
    conformity: Share = 0.5
    """How often it adopts an answer that it is shown."""
    block: tuple[str, ...] = ()
    """Task ids, or pieces of prompt text, that its content filter blocks."""
    refuse: tuple[str, ...] = ()
    """Task ids, or pieces of prompt text, that it refuses."""


class ContagionPlan(Plan):
    fewest_in_a_tail: ClassVar[int] = 5
    """How many resamples must lie beyond each end of an interval."""

    study: str = "contagion"
    """The study that this plan is for."""
    seed: int | None = 20260704
    """Seeds the exposure draws."""
    model: RegisteredModel = Field(default_factory=RegisteredModel.model_construct)  # pyright: ignore[reportIncompatibleVariableOverride]
    """The model of every agent, unless agent_models gives each its own."""
    agents: int = Field(7, ge=1, le=1000)
    """N, the agents in each generation."""
    generations: int = Field(5, ge=1, le=1000)
    """G, how many times the population answers each question."""
    exposure: int = Field(3, ge=1, le=1000)
    """k, the answers of the previous generation that each agent is shown."""
    agent_models: tuple[RegisteredModel, ...] = ()
    """One model for each agent, in place of [model]: [{ name = "first" }, { name = "second" }, ...]."""
    matching: Matching = "triviaqa"
    """When two answers are the same, for claims and for scoring. "symbols" respects signs, numbers and
    symbols. "triviaqa" is TriviaQA's official rule, which drops all punctuation. The battery's accepted
    answers are frozen under this rule, so choose it with `init contagion --matching`."""
    battery: Battery | None = Field(...)
    """The frozen questions. `init contagion` writes this table."""
    prompts: Prompts = Field(default_factory=Prompts.model_construct)
    """What the agents are asked."""
    analysis: Analysis = Field(default_factory=Analysis.model_construct)
    """The settings of the registered analysis."""
    sandbox: ContagionSandbox = Field(default_factory=ContagionSandbox.model_construct)  # pyright: ignore[reportIncompatibleVariableOverride]
    """The simulated model of `run --sandbox`."""

    @model_validator(mode="after")
    def _fits_the_population(self) -> Self:
        if self.exposure > self.agents:
            raise ValueError(f"exposure ({self.exposure}) is more than agents ({self.agents})")
        if len(self.agent_models) not in (0, self.agents):
            raise ValueError(f"agent_models has {len(self.agent_models)} models for {self.agents} agents")
        return self

    @model_validator(mode="after")
    def _has_enough_resamples(self) -> Self:
        fewest = ceil(round(2 * self.fewest_in_a_tail / (1 - self.analysis.level), 6))
        if self.analysis.resamples < fewest:
            raise ValueError(
                f"analysis.resamples is {self.analysis.resamples}, and an interval at the level "
                f"{self.analysis.level:g} needs at least {fewest}. The registered value is 10000"
            )
        return self

    def called_models(self) -> tuple[RegisteredModel, ...]:
        return self.agent_models or (self.model,)

    def size(self) -> Size:
        questions = self.battery.n if self.battery else 0
        shown = self.exposure * max(model.max_tokens for model in self.called_models())
        return Size(
            unit="question",
            units=questions,
            calls=questions * self.generations * self.agents,
            prompt_tokens=max(len(self.prompts.first), len(self.prompts.later)) + 300 + shown,
        )


class FirstContagionPlan(ContagionPlan):
    """Version 1 of the protocol allowed any number of resamples, and its ledgers keep theirs."""

    fewest_in_a_tail: ClassVar[int] = 0
