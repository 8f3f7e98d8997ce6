"""A frozen battery: its file, and the fingerprint of its content."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

import orjson
from pydantic import ValidationError

from ...schemas.catalog import first_mistake
from ...schemas.errors import InputError
from ...schemas.events import Question
from ...schemas.plan import Battery, Plan
from ..log.disk import create
from .rows import read_json_lines


def fingerprint(questions: Sequence[Question]) -> str:
    """The SHA-256 of the compact JSON array of each question's [task_id, question, answer, aliases]."""
    return sha256(orjson.dumps([[q.task_id, q.question, q.answer, q.aliases] for q in questions])).hexdigest()


def write_battery(path: Path, questions: Sequence[Question]) -> None:
    create(path, (orjson.dumps(question.model_dump()) + b"\n" for question in questions))


def read_battery(path: Path) -> list[Question]:
    questions: list[Question] = []
    for line, value in read_json_lines(path):
        try:
            questions.append(Question.model_validate(value))
        except ValidationError as error:
            raise InputError(f"{path}, line {line}: not a frozen question: {first_mistake(error)}.") from None
    return questions


def battery_problem(battery: Battery, questions: Sequence[Question]) -> str | None:
    """Why these questions are not the ones that the plan pins."""
    if len(questions) != battery.n:
        return f"it holds {len(questions)} questions, and the plan pins {battery.n}"
    if (found := fingerprint(questions)) != battery.sha256:
        return f"its fingerprint is {found}, and the plan pins {battery.sha256}"
    return None


def checked_battery(plan: Plan, folder: Path) -> list[Question]:
    if plan.battery is None:
        return []
    questions = read_battery(path := folder / plan.battery.file)
    if problem := battery_problem(plan.battery, questions):
        raise InputError(f"{path} is not the frozen battery: {problem}. Restore it, or freeze a new plan.")
    return questions
