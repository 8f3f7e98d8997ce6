"""The parts of a registration that only its authors can write."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from .base import PlanTable


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Texts = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class Preregistration(PlanTable):
    title: str | None = None
    """The study's title."""
    authors: Texts | None = None
    """A name, or a list of names. Leave it out for an anonymous review."""
    question: str | None = None
    """The main question, and why it is asked."""
    hypotheses: Texts | None = None
    """A hypothesis, or a list of them."""
    measures: str | None = None
    """The dependent variable, and how it is read from a reply."""
    conditions: str | None = None
    """The conditions, and how units are assigned to them."""
    analyses: str | None = None
    """The tests of the hypotheses."""
    exclusions: str | None = None
    """Which observations are left out, and how outliers are treated."""
    sample_size_reason: str | None = None
    """Why the study has this size, such as the result of `studyledger power`."""
    pilot: str | None = None
    """Any pilot or earlier data that you have seen, and what you changed because of it."""
    other: str | None = None
    """Anything else, such as secondary analyses."""
