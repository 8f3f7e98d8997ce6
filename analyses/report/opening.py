"""What was studied and how, in plain words, for a reader who has seen nothing of the study."""

from collections.abc import Mapping, Sequence

from duckdb import DuckDBPyConnection

from ...schemas.description import Description
from ...schemas.models import Model
from ..auditor.findings import Audit

_MOST_ITEMS = 20
_CALLED = """SELECT requested_model FROM model_calls WHERE requested_model IS NOT NULL
GROUP BY ALL ORDER BY min(seq)"""

Paragraphs = dict[str, Sequence[str]]
"""By their label."""


def opening(description: Description, models: Sequence[str]) -> Paragraphs:
    return _filled(
        {
            "Question": [description.question],
            "Design": [description.design],
            "Models" if models[1:] else "Model": models,
            "Hypotheses" if description.hypotheses[1:] else "Hypothesis": description.hypotheses,
        }
    )


def method(description: Description) -> Paragraphs:
    return _filled(
        {
            "Measures": [description.reading],
            "Exclusions": [description.exclusions],
            "Tests": [description.tests],
        }
    )


def models_in_words(db: DuckDBPyConnection, audit: Audit, planned: Sequence[Model]) -> list[str]:
    """Those that were called or, before the first call, those of the plan."""
    if audit.imported:
        return []
    names = [name for (name,) in db.execute(_CALLED).fetchall()] or [model.name for model in planned]
    sentences: dict[str, None] = {}
    for name in names:
        settings = [_settings(model) for model in planned if model.name == name]
        sentences |= dict.fromkeys(f"{name}{each}." for each in settings or [""])
    return [*sentences, *["A simulated stand-in answered these calls."] * (audit.simulated and bool(names))]


def _settings(model: Model) -> str:
    temperature = (
        "its default temperature" if model.temperature is None else f"temperature {model.temperature:g}"
    )
    return f", at {temperature}, with replies of up to {model.max_tokens:,} tokens"


def _filled(parts: Mapping[str, Sequence[str]]) -> Paragraphs:
    filled: Paragraphs = {}
    for label, paragraphs in parts.items():
        if given := [paragraph for paragraph in paragraphs if paragraph]:
            more = len(given) - _MOST_ITEMS
            filled[label] = [*given[:_MOST_ITEMS], *[f"And {more:,} more."] * (more > 0)]
    return filled
