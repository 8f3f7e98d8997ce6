"""What was studied and how, in plain words, for a reader who has seen nothing of the study."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import orjson

from ...ledger.steps.signals import explain
from ...ledger.study.code import active
from ...ledger.study.files import StoredFiles, docstring_of
from ...schemas.description import Description
from ...schemas.errors import InputError, StudyLedgerError
from ...schemas.models import Model
from ..analysis import Examination

_MOST_ITEMS = 20
_CALLED = """SELECT requested_model FROM model_calls WHERE requested_model IS NOT NULL
GROUP BY ALL ORDER BY min(seq)"""

Paragraphs = dict[str, Sequence[str]]
"""By their label."""


@dataclass(frozen=True)
class Opening:
    title: str
    overview: Paragraphs
    method: Paragraphs
    prompts: Mapping[str, str]


def opening_of(ledger: Path, found: Examination) -> Opening:
    """The study's words, followed by any that its author gave in the plan."""
    plans = found.db.execute("SELECT plan FROM registration WHERE plan IS NOT NULL").fetchall()
    plan: Any = orjson.loads(plans[0][0]) if plans else {}
    described = _description(found)

    def authors(key: str) -> list[str]:
        with suppress(LookupError, TypeError):
            return _texts(plan["preregistration"][key])
        return []

    title, *_ = [*authors("title"), *_texts(getattr(found.plan, "title", None)), ""]
    question = _texts([described.question, *authors("question")])
    hypotheses, models = [*described.hypotheses, *authors("hypotheses")], _models(found)
    overview = {
        "Question": [text for text in question if text != title],
        "The study": [] if question else _docstring(ledger, found).split("\n\n"),
        "Design": [described.design, *authors("conditions")],
        "Models": models,
        "Hypotheses" if hypotheses[1:] else "Hypothesis": hypotheses,
    }
    method = {
        "Measures": [described.reading, *authors("measures")],
        "Exclusions": [described.exclusions, *authors("exclusions")],
        "Tests": [described.tests, *authors("analyses")],
    }
    return Opening(title, _filled(overview), _filled(method), described.prompts)


def _description(found: Examination) -> Description:
    if not (found.study and found.study.describe and found.plan):
        return Description()
    try:
        with active(found.code):
            described: object = found.study.describe(found.plan)
    except Exception as error:
        if found.code is None:
            raise
        raise InputError(f"`describe` in {found.code} raised {explain(error)}") from error
    if not isinstance(cast("object", described), Description):
        raise InputError(f"`describe` in {found.code} must return a Description.")
    return described


def _docstring(ledger: Path, found: Examination) -> str:
    """Of a user's main file."""
    if found.code and found.code.files:
        return docstring_of(found.code.files[found.code.main])
    with suppress(ValueError, StudyLedgerError):
        if (versions := (stored := StoredFiles(ledger)).versions) and (main := versions[0].main):
            return docstring_of(stored.content(main, versions[0].fingerprints[main]))
    return ""


def _models(found: Examination) -> list[str]:
    """Those that were called or, before the first call, those of the plan."""
    planned = found.plan.called_models() if found.plan else ()
    names: list[str] = [name for (name,) in found.db.execute(_CALLED).fetchall()]
    stand_in = ["A simulated stand-in answered these calls."] * (found.audit.simulated and bool(names))
    if not names and found.audit.state == "unfinished":
        names = [model.name for model in planned]
    sentences: list[str] = []
    for name in names:
        settings = [_settings(model) for model in planned if model.name == name]
        sentences += (f"{name}{each}." for each in settings or [""])
    return [*sentences, *stand_in]


def _settings(model: Model) -> str:
    sent = model.temperature
    temperature = "its default temperature" if sent is None else f"temperature {sent:g}"
    return f", at {temperature}, with replies of up to {model.max_tokens:,} tokens"


def _texts(value: Any) -> list[str]:
    values = cast("list[Any]", value) if isinstance(value, list) else [value]
    return [text for text in values if isinstance(text, str) and text]


def _filled(parts: Mapping[str, Sequence[str]]) -> Paragraphs:
    filled: Paragraphs = {}
    for label, paragraphs in parts.items():
        if given := list(dict.fromkeys(filter(None, paragraphs))):
            more = len(given) - _MOST_ITEMS
            filled[label] = [*given[:_MOST_ITEMS], *[f"And {more:,} more."] * (more > 0)]
    return filled
