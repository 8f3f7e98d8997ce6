"""The templates of an experiment, and how an item and a condition fill them in."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from string import Template, ascii_uppercase
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ..base import PlanTable, Text

LETTERS = ascii_uppercase
"""The labels of the answer options, in the order shown."""


class PromptTurn(PlanTable):
    role: Literal["user", "assistant"] = "user"
    """An assistant turn puts words in the model's mouth."""
    content: Text
    """Its text."""


def _as_turns(prompt: Any) -> list[Any]:
    turns: list[Any] = prompt if isinstance(prompt, list | tuple) else [prompt]  # pyright: ignore
    return [{"content": turn} if isinstance(turn, str) or _names_a_file(turn) else turn for turn in turns]


def _names_a_file(turn: Any) -> bool:
    return isinstance(turn, dict) and "file" in turn


Prompt = Annotated[list[PromptTurn], Field(min_length=1), BeforeValidator(_as_turns)]


def answered(turns: Sequence[PromptTurn]) -> list[int]:
    """The places of the turns that the model replies to: the user's, unless a written reply follows."""
    following = [*(turn.role for turn in turns[1:]), "user"]
    return [i for i, turn in enumerate(turns) if turn.role == following[i] == "user"]


def names_in(*templates: str) -> set[str]:
    return {name for template in templates for name in Template(template).get_identifiers()}


def as_text(cell: Any) -> str:
    """An item's value as a prompt shows it."""
    return cell if isinstance(cell, str) else "" if cell is None else json.dumps(cell, ensure_ascii=False)


@lru_cache(maxsize=1024)
def variable(column: str) -> str:
    """The name of a column in a template: `Question text` is $Question_text."""
    return re.sub(r"^(?=[0-9])|[^A-Za-z0-9_]+", "_", column)


def variables(row: Mapping[str, Any]) -> dict[str, str]:
    return {variable(column): as_text(cell) for column, cell in row.items()}


def fill(template: str, values: Mapping[str, str]) -> str:
    """What is filled in is never expanded again, and a `$` that starts no name stays."""
    return Template(template).safe_substitute(values)


def lettered(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, options, strict=False))
