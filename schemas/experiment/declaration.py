"""What an experiment's plan declares, and the conditions, prompts and size that follow from it."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from pydantic import Field

from ..base import PlanTable, Text
from ..models import Model
from ..plan import Items, Plan, Sandbox, Size
from .outcomes import Hypothesis, Outcome, Spreads
from .prompts import LETTERS, Prompt, PromptTurn, answered, fill, lettered, variables

Condition = Mapping[str, str]
"""A level of each factor, by the factor's name."""

ONLY_ITEM = "item"
"""The id of the one item of a plan that has no table of them."""

_BYTES_PER_TOKEN = 3


class Analysis(PlanTable):
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    """The two-sided level of the tests, over all hypotheses together. Intervals cover 1 - alpha."""


class PlantedSandbox(Sandbox):
    effects: dict[str, float] = Field(default_factory=dict[str, float])
    """The true contrast to plant for a hypothesis, in its outcome's units, such as { H1 = 0.5 }."""


class Declaration(Plan):
    study: str = "experiment"
    """The study that this plan is for."""
    title: str = ""
    """The question that the experiment asks."""
    items: Items | None = None
    """A table with a row for each item. A column `id` names the rows. Unset: there is one item."""
    may_be_empty: tuple[str, ...] = ()
    """Columns whose empty cells are meant. Any other empty cell that a prompt uses is refused."""
    repeats: int = Field(default=1, ge=1)
    """How often each item is asked in each of its conditions."""
    system: Text | None = None
    """The system prompt. Where it comes out empty, none is sent."""
    prompt: Prompt | None = None
    """A text, { file = "prompt.txt" } or a list of turns. $name stands for a factor or an item's column."""
    paraphrases: dict[str, Prompt] = Field(default_factory=dict[str, Prompt])
    """Several prompts by name, in place of `prompt`. They make the factor `paraphrase`."""
    factors: dict[str, dict[str, Text]] = Field(default_factory=dict[str, dict[str, str]])
    """For each factor, the text of each of its levels, which may use the item's columns."""
    models: dict[str, Model] = Field(default_factory=dict[str, Model])
    """Models by a short name, in place of [model]. They make the factor `model`."""
    between: tuple[str, ...] = ()
    """Factors of which each item meets only one level, assigned in balanced blocks."""
    strata: tuple[str, ...] = ()
    """Columns of the items within whose values those blocks are formed."""
    options: dict[str, Text] = Field(default_factory=dict[str, str], max_length=len(LETTERS))
    """Answer options by name. $options lists their texts under the letters A, B and so on."""
    shuffle_options: bool = False
    """Whether the order of the options is drawn for each trial."""
    reply_schema: dict[str, Any] | None = None
    """A JSON Schema that the last reply must fit, for outcomes of the kind `field`."""
    outcomes: dict[str, Outcome] = Field(min_length=1)
    """What is read from each trial, by name."""
    hypotheses: dict[str, Hypothesis] = Field(default_factory=dict[str, Hypothesis])
    """The registered hypotheses, by name."""
    analysis: Analysis = Field(default_factory=Analysis.model_construct)
    """The settings of the registered tests."""
    spreads: dict[str, Spreads] = Field(default_factory=dict[str, Spreads])
    """What the sandbox assumes of each outcome, and `power` too when it has no pilot."""
    longest_prompt_bytes: int = Field(default=0, ge=0)
    """A bound on the filled-in prompts, for the worst-case cost. Registration fills this in."""
    sandbox: PlantedSandbox = Field(default_factory=PlantedSandbox.model_construct)  # pyright: ignore[reportIncompatibleVariableOverride]
    """The simulated model of `run --sandbox`."""

    @property
    def levels(self) -> dict[str, list[str]]:
        """The levels of every factor, also of `paraphrase` and `model` where the plan has their tables."""
        factors = {**self.factors, "paraphrase": self.factors.get("paraphrase") or self.paraphrases}
        return {name: list(levels) for name, levels in {**factors, "model": self.models}.items() if levels}

    def conditions(self, factors: Sequence[str] | None = None) -> list[dict[str, str]]:
        """Every combination of the levels of these factors. The default is all of them."""
        levels = {name: each for name, each in self.levels.items() if factors is None or name in factors}
        return [dict(zip(levels, cell, strict=True)) for cell in product(*levels.values())]

    def weight(self, hypothesis: Hypothesis, condition: Condition) -> float:
        """What the mean of one condition counts for in a hypothesis's contrast."""
        weight, levels = 1.0, self.levels
        for factor, level in condition.items():
            if pair := hypothesis.contrast.get(factor):
                weight *= (level == pair[0]) - (level == pair[1])
            elif factor in hypothesis.where:
                weight *= level == hypothesis.where[factor]
            else:
                weight /= len(levels[factor])
        return weight

    @property
    def prompts(self) -> dict[str, list[PromptTurn]]:
        return self.paraphrases or {"prompt": self.prompt or []}

    def turns(self, condition: Condition) -> list[PromptTurn]:
        return self.prompt or self.paraphrases[condition["paraphrase"]]

    def model_of(self, condition: Condition) -> Model:
        return self.models[condition["model"]] if self.models else self.model

    def texts(self, row: Mapping[str, Any], condition: Condition, order: Sequence[str]) -> dict[str, str]:
        """What each $name stands for in one trial. `order` names the options as they are shown."""
        columns = variables(row)
        texts = columns | {name: fill(each[condition[name]], columns) for name, each in self.factors.items()}
        return texts | ({"options": lettered([fill(self.options[o], texts) for o in order])} if order else {})

    @property
    def judges(self) -> list[Model]:
        return [outcome.model for outcome in self.outcomes.values() if outcome.model]

    def called_models(self) -> tuple[Model, ...]:
        return (*(self.models.values() or [self.model]), *self.judges)

    @property
    def item_count(self) -> int:
        return self.items.n if self.items else 1

    @property
    def conditions_per_item(self) -> int:
        return prod(len(levels) for name, levels in self.levels.items() if name not in self.between)

    @property
    def replies_per_trial(self) -> int:
        return max(len(answered(turns)) for turns in self.prompts.values())

    def size(self) -> Size:
        trials = self.item_count * self.conditions_per_item * self.repeats
        # A later turn holds the earlier replies, and a judge's prompt holds one.
        quoted = max(self.replies_per_trial - 1, bool(self.judges))
        longest_reply = max(model.max_tokens for model in self.models.values() or [self.model])
        return Size(
            unit="trial",
            units=trials,
            calls=trials * (self.replies_per_trial + len(self.judges)),
            prompt_tokens=self.longest_prompt_bytes // _BYTES_PER_TOKEN + 50 + quoted * longest_reply,
        )
