"""Questions from TriviaQA's files or a user's own, and the ids of earlier runs, in the files' order."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from hashlib import sha256
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple, cast

from ....schemas.contagion.plan import Matching
from ....schemas.errors import InputError
from ....schemas.events import BatteryFrozen, Question
from ...log.reader import read_events
from ...log.verify import verify
from ...study.rows import MissingColumns, fold, read_rows
from ...study.tables import kind_of, read_entries
from .accepted import accepted_answers, listed_aliases
from .claims import NORMAL_FORMS

_IDS = ("task_id", "question_id", "item_id", "qid", "id")
_QUESTIONS = ("question", "questions", "prompt", "problem", "query")
_ANSWERS = ("answer", "answers", "correct_answer", "best_answer", "final_answer", "target")
_ALIASES = ("aliases", "alias", "alternatives", "correct_answers")
_CHOICES = ("choices", "options")


class Layout(NamedTuple):
    """Where a file keeps its questions. None stands for any of the usual names."""

    question: str | None = None
    answer: str | None = None
    sheet: str | None = None

    @property
    def questions(self) -> Sequence[str]:
        return (self.question,) if self.question else _QUESTIONS

    @property
    def answers(self) -> Sequence[str]:
        return (self.answer,) if self.answer else _ANSWERS


USUAL_LAYOUT = Layout()


class SourceEntry(NamedTuple):
    """One entry of a file. It is checked only if it is chosen."""

    where: str
    fields: dict[str, Any]
    """Under lower-case names without underscores, which TriviaQA's two layouts share."""
    layout: Layout = USUAL_LAYOUT

    def task_id(self) -> str:
        """The file's own id, or else one made from the question, so that it does not depend on the order."""
        given = (self._text(self.fields.get(fold(name))) for name in _IDS)
        return next(filter(None, given), None) or "q-" + sha256(self.text().encode()).hexdigest()[:12]

    def text(self) -> str:
        if text := self._text(self._first(self.layout.questions)):
            return text
        raise self._lacks("question", self.layout.questions)

    def matching(self) -> Matching:
        answer = self._first(self.layout.answers)
        return (
            "triviaqa"
            if isinstance(answer, dict) and "normalizedaliases" in _folded(cast(Any, answer))
            else "symbols"
        )

    def question(self, matching: Matching) -> Question:
        text, given = self.text(), self._first(self.layout.answers)
        if isinstance(given, dict):
            fields = _folded(cast(Any, given))
            answers = self._texts(fields.get("value", fields.get("text")))
            aliases = self._texts(fields.get("normalizedaliases")) if matching == "triviaqa" else []
            aliases = aliases or answers + self._texts(fields.get("aliases"))
            aliases += self._texts(fields.get("humananswers"))
        else:
            answers = accepted_answers(self.where, given) if isinstance(given, str) else self._texts(given)
            others = self._first(_ALIASES)
            aliases = answers + (
                listed_aliases(self.where, others) if isinstance(others, str) else self._texts(others)
            )
        if not answers:
            raise self._lacks("answer", self.layout.answers)
        if answers[0] == "<unk>":
            raise InputError(f"{self.where}: TriviaQA's test split has no answers. Use its validation split.")
        if self._first(_CHOICES) and re.fullmatch(r"\d|[A-J]", answers[0]):
            raise InputError(
                f"{self.where}: the answer {answers[0]!r} points into a list of choices, which agents would "
                "not see. Write the choices into the question, or give the answer's own text."
            )
        if "$" in text and re.fullmatch(r"[\d,.]+", answers[0]):
            aliases.append(f"${answers[0]}")
        accepted = sorted(set(map(NORMAL_FORMS[matching], aliases)) - {""})
        if not accepted:
            raise InputError(
                f"{self.where}: nothing is left of the answer {answers[0]!r} under the {matching} rule of "
                "matching, so no reply could match it. Reword it, or remove the entry."
            )
        return Question(task_id=self.task_id(), question=text, answer=answers[0], aliases=accepted)

    def _first(self, names: Sequence[str]) -> object:
        return next((self.fields[name] for name in map(fold, names) if name in self.fields), None)

    def _lacks(self, what: str, names: Sequence[str]) -> InputError:
        if any(fold(name) in self.fields for name in names):
            return InputError(f"{self.where}: there is no {what}. Add it, or remove the entry.")
        return InputError(
            f"{self.where}: there is no {what} under {' or '.join(names)}. Name it with --{what}-column."
        )

    def _text(self, value: object) -> str:
        if not isinstance(value, str | int | float | None):
            raise InputError(f"{self.where}: {value!r:.60} should be one piece of text, in quotes.")
        if isinstance(value, float):
            return "" if isnan(value) else f"{Decimal(repr(value)):f}".removesuffix(".0")
        return "" if value is None else str(value).strip()

    def _texts(self, values: object) -> list[str]:
        listed = cast(list[object], values) if isinstance(values, list) else [values]
        return [text for value in listed if (text := self._text(value))]


def read_items(path: Path, layout: Layout = USUAL_LAYOUT) -> Iterator[SourceEntry]:
    required = {names[0]: names[1:] for names in (layout.questions, layout.answers)}
    wanted = set(map(fold, (*_IDS, *layout.questions, *layout.answers, *_ALIASES, *_CHOICES)))
    is_grid = kind_of(path) == "grid"
    try:
        for where, values in read_entries(path, layout.sheet, required, lambda name: fold(name) in wanted):
            if is_grid:
                # Some systems save é as two characters, and models write it as one.
                values = {name: unicodedata.normalize("NFC", str(cell)) for name, cell in values.items()}
            yield SourceEntry(where, _folded(values), layout)
    except MissingColumns as error:
        raise InputError(f"{error} Or give their names with --question-column and --answer-column.") from None


def read_ids(path: Path) -> set[str]:
    """The ids of a per-item CSV, of a ledger's battery, or of a file of questions."""
    with open(path, "rb") as file:
        if file.read(7) == b'{"seq":':
            return _ledger_ids(path)
    if kind_of(path) != "grid":
        return {item.task_id() for item in read_items(path)}
    return {row.cells["task_id"] for row in read_rows(path, {"task_id": _IDS})} - {""}


def _folded(entry: dict[str, Any]) -> dict[str, Any]:
    return {fold(name): value for name, value in entry.items()}


def _ledger_ids(path: Path) -> set[str]:
    """A battery is frozen a row at a time, or in one event in the first ledgers."""
    checked = verify(path)
    checked.require()
    ids: set[str] = set()
    for event in read_events(path, end=checked.end):
        if event.type == "row.frozen" and event.data.get("table") == "battery":
            ids.add(str(event.data.get("id")))
        elif event.type == BatteryFrozen.type:
            where = f"{path}, line {event.seq}"
            return ids | {
                SourceEntry(where, _folded(entry)).task_id() for entry in event.data.get("questions", ())
            }
    raise InputError(f"{path} is a ledger with no battery, so it has no ids to exclude. Leave it out.")
