"""A study in plain words, for the report's opening and for the registration document."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Description:
    """Each field is plain text, written for a reader who does not know the study. Any may be left empty."""

    question: str = ""
    design: str = ""
    """The conditions, and how units are assigned to them."""
    hypotheses: Sequence[str] = ()
    prompts: Mapping[str, str] = field(default_factory=dict[str, str])
    """The exact templates, by name."""
    reading: str = ""
    """What is measured, and how it is read from a reply."""
    exclusions: str = ""
    tests: str = ""
