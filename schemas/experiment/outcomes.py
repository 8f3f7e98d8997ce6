"""What an experiment measures, and what it expects."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..base import PlanTable, Text
from ..models import Model

Level = Annotated[str, Field(coerce_numbers_to_str=True)]
Kind = Literal["number", "choice", "probability", "match", "field", "length", "judge"]

_KEYS: dict[Kind, tuple[set[str], set[str]]] = {
    "number": ({"range"}, {"label"}),
    "choice": ({"options"}, {"label"}),
    "probability": ({"option"}, {"among"}),
    "match": ({"column"}, {"label"}),
    "field": ({"field"}, {"range", "options"}),
    "length": (set(), {"count"}),
    "judge": ({"rubric", "model"}, {"range", "options", "label"}),
}
"""For each kind, the keys that it needs and those that it may have."""


class Outcome(PlanTable):
    kind: Kind
    """number, choice, probability, match, field, length or judge."""
    range: tuple[float, float] | None = None
    """The lowest and the highest value that counts, such as [1, 7]."""
    options: dict[str, float] | None = Field(default=None, min_length=2)
    """The possible answers, each with its value, such as { yes = 1, no = 0 }."""
    label: str | None = Field(default=None, min_length=1)
    """The word before the answer, such as "Confidence", when one reply gives several answers."""
    option: Level | None = None
    """For a probability: the answer whose probability is measured."""
    among: tuple[Level, ...] | None = Field(default=None, min_length=2)
    """For a probability: all the answers, whose probabilities are scaled to sum to 1. Unset: [options]."""
    column: str | None = None
    """For a match: the item's column with the right answer, or with the name of the right option."""
    field: str | None = None
    """For a field: its name in reply_schema. Dots lead into nested objects."""
    count: Literal["words", "characters"] | None = None
    """For a length: what is counted. Unset: words."""
    rubric: Text | None = None
    """For a judge: its prompt. It holds $reply, and may use the item's columns."""
    model: Model | None = None
    """For a judge: the model that judges."""
    reply: int | None = Field(default=None, ge=1)
    """Which of the model's replies is read, from 1, if the prompt has several turns. Unset: the last."""

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> Self:
        needed, optional = _KEYS[self.kind]
        given = {name for name, value in self if value is not None} - {"kind", "reply"}
        if lacking := needed - given:
            raise ValueError(f"an outcome of the kind {self.kind} needs the key {min(lacking)}")
        if unused := given - needed - optional:
            raise ValueError(f"an outcome of the kind {self.kind} has no use for the key {min(unused)}")
        if self.range and self.options:
            raise ValueError("give either range or options")
        if self.kind == "judge" and not (self.range or self.options):
            raise ValueError("a judge needs the range or the options of its answer")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range gives the lowest value first, and then a higher one")
        if self.options and len(set(self.options.values())) < 2:
            raise ValueError("every option has the same value, so nothing is measured")
        if self.among and self.option not in self.among:
            raise ValueError(f"among must include the option {self.option!r}")
        for answers in (self.options or (), self.among or ()):
            if len({answer.strip().casefold() for answer in answers} - {""}) < len(answers):
                raise ValueError("the answers must not be blank, and must differ by more than their case")
        return self

    @property
    def extremes(self) -> tuple[float, float] | None:
        """The lowest and the highest possible value, where the plan fixes them."""
        if self.options:
            return min(self.options.values()), max(self.options.values())
        return (0, 1) if self.kind in ("probability", "match") else self.range


class Hypothesis(PlanTable):
    text: str = ""
    """The hypothesis in words."""
    outcome: str
    """The outcome that it is about."""
    contrast: dict[str, tuple[Level, Level]] = Field(min_length=1)
    """A factor and two of its levels, first minus second. Two factors give their interaction."""
    where: dict[str, Level] = Field(default_factory=dict[str, str])
    """Levels at which other factors are held. The factors named nowhere are averaged over."""
    direction: Literal["greater", "less", "different"] = "different"
    """Whether the contrast is expected to be greater than 0, less than 0, or different from it."""
    smallest_effect: float | None = Field(default=None, gt=0)
    """The smallest effect that would matter, in the outcome's units. The result can show it to be smaller."""

    @property
    def comparison(self) -> str:
        """Such as "frame: loss − gain, where persona = doctor"."""
        parts = [f"{factor}: {first} − {second}" for factor, (first, second) in self.contrast.items()]
        held = " and ".join(f"{factor} = {level}" for factor, level in self.where.items())
        compared = parts[0] if len(parts) == 1 else " × ".join(f"({part})" for part in parts)
        return compared + (f", where {held}" if held else "")


class Spreads(PlanTable):
    """Standard deviations in an outcome's units. Unset, each is a share of the outcome's range."""

    item_sd: float | None = Field(default=None, ge=0)
    """Between the items' own means. Unset: 15% of the range."""
    effect_sd: float | None = Field(default=None, ge=0)
    """Between the items' own differences of two conditions. Unset: 10% of the range."""
    noise_sd: float | None = Field(default=None, gt=0)
    """Between the repeats of one trial. Unset: 20% of the range, or 45% if there are only two values."""
