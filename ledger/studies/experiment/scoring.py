"""An outcome's value, from a reply. None means that the reply does not give it beyond doubt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import exp, inf
from typing import Any, NamedTuple, cast

from ....schemas.experiment.outcomes import Outcome
from ....schemas.experiment.prompts import LETTERS, as_text
from ... import (
    Reply,
    final_part,
    normal_form,
    read_choice,
    read_number,
    read_text_answer,
    without_reasoning,
)

_MARKUP = " \t\r\n*_`\"'([.:)]"
LEAST_MASS = 0.1
"""If the answers together are less likely than this, the model was about to say something else."""


class Stimulus(NamedTuple):
    """What a trial put before the model."""

    row: Mapping[str, Any]
    options: Mapping[str, str]
    """The text of each answer option by its name, in the order shown."""

    @property
    def letters(self) -> dict[str, str]:
        return dict(zip(self.options, LETTERS, strict=False))

    def right_answers(self, outcome: Outcome) -> list[str]:
        """A cell of a JSONL or Parquet table may list several."""
        cell = self.row[outcome.column or ""]
        return [
            as_text(each).strip() for each in cast("list[Any]", cell if isinstance(cell, list) else [cell])
        ]


def score(outcome: Outcome, reply: Reply, shown: Stimulus) -> float | None:
    """For a judged outcome, `reply` is the judge's."""
    if outcome.kind == "probability":
        return _probability(outcome, reply, shown)
    if reply.truncated:
        return None
    if outcome.field:
        return _field(outcome, reply.value, shown)
    if outcome.kind == "length":
        text = without_reasoning(reply.text)
        return len(text if outcome.count == "characters" else text.split()) or None
    values = {_stated(outcome, text, shown) for text in _under_label(reply.text, outcome.label)}
    return values.pop() if len(values) == 1 else None


def _under_label(text: str, label: str | None) -> list[str]:
    """What follows each `label:`, up to the end of the line or the next label."""
    if label is None:
        return [text]
    name = rf"{re.escape(label.rstrip(': '))}(?:\**+ ?\([^()\n]{{1,30}}+\))?"
    pattern = rf"(?<!\w){name}[*_\"' ]{{0,5}}+[:=]\**+\s*+([^\n]{{0,500}}+)"
    lines = re.findall(pattern, final_part(text), re.IGNORECASE)
    return [re.split(r"[,;.|] [^:,;.|\d]{1,40}:", line)[0].rstrip("} ") for line in lines]


def _stated(outcome: Outcome, text: str, shown: Stimulus) -> float | None:
    if outcome.range:
        return read_number(text, *outcome.range)
    if outcome.options:
        return _value_of_choice(outcome, text, shown)
    right = shown.right_answers(outcome)
    if shown.options:
        chosen = _chosen(text, shown.options, shown)
        return None if chosen is None else int(chosen in right)
    answer = read_text_answer(text)
    return None if answer is None else _matches(normal_form(answer), [normal_form(each) for each in right])


def _matches(answer: str, right: Sequence[str]) -> int | None:
    """A right answer among other words, as in "It is Paris" or "not Paris", is neither right nor wrong."""
    if answer in right:
        return 1
    others = (f" {answer} ".replace(f" {each} ", " ") for each in right if f" {each} " in f" {answer} ")
    return None if any(re.search(r"[^\W\d]|[$€£#%]", rest) for rest in others) else 0


def _value_of_choice(outcome: Outcome, text: str, shown: Stimulus) -> float | None:
    values = outcome.options or {}
    chosen = read_choice(text, list(values)) if outcome.rubric else _chosen(text, values, shown)
    return None if chosen is None else values[chosen]


def _chosen(text: str, answers: Iterable[str], shown: Stimulus) -> str | None:
    """The plan's options are known to the model by their letters and texts, and never by their names."""
    if set(answers) != set(shown.options):
        return read_choice(text, list(answers))
    names = {letter: name for name, letter in shown.letters.items()}
    letter = read_choice(text, {letter: shown.options[name] for letter, name in names.items()})
    return None if letter is None else names[letter]


def _field(outcome: Outcome, value: Any, shown: Stimulus) -> float | None:
    for part in (outcome.field or "").split("."):
        value = cast("dict[str, Any]", value).get(part) if isinstance(value, dict) else None
    if outcome.options:
        return _value_of_choice(outcome, as_text(value), shown)
    low, high = outcome.range or (-inf, inf)
    return (
        float(value)
        if isinstance(value, int | float) and low <= value <= high and abs(value) < 1e100
        else None
    )


def _probability(outcome: Outcome, reply: Reply, shown: Stimulus) -> float | None:
    """From the first token that is more than white space or markup. It does not matter what was sampled."""
    first = next((token for token in reply.logprobs or () if token.token.strip(_MARKUP)), None)
    answers: Sequence[str] = outcome.among or list(shown.options)

    def spells(token: str, answer: str) -> bool:
        if letter := shown.letters.get(answer):
            return token == letter
        return token.casefold() == answer.casefold()

    top = first.top.items() if first else ()
    mass = {a: sum(exp(min(p, 0)) for token, p in top if spells(token.strip(_MARKUP), a)) for a in answers}
    total = sum(mass.values())
    # Rounded, because the last digit of exp differs between machines, and the audit compares this value.
    return round(mass[outcome.option or ""] / total, 9) if total >= LEAST_MASS else None
