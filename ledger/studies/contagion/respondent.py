"""The simulated agents of the contagion study: trivia answers that are partly wrong."""

import json
import re
from collections.abc import Sequence
from random import Random

from ....schemas.contagion.plan import ContagionSandbox, bare_id
from ....schemas.events import Question
from ... import Blocked, SimulatedCall, StandIn
from .claims import NORMAL_FORMS

_SHOWN = re.compile(r'^- ("(?:[^"\\\n]|\\.)*+")(?: \(confidence ([01](?:\.\d+)?)\))?', re.MULTILINE)
_NAMES = ("Alder", "Bramble", "Cedar", "Damson", "Elm", "Fennel", "Gorse", "Hazel")


# Stated confidences are few and high, as real models' are, so that they tie.
_WHEN_RIGHT = (0.7, 0.8, 0.85, 0.9, 0.9, 0.95, 0.95, 0.99)
_WHEN_WRONG = (0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.95)

MISTAKE_SHARES = (0.5, 0.3, 0.1, 0.1)
"""How a question's wrong answers are shared among its usual mistakes."""
DIFFICULTY_CONCENTRATION = 3
"""The chance of knowing an answer varies by question, as a beta distribution whose parameters sum to this."""


def _own_answer(random: Random, known: float) -> tuple[int, float]:
    """An unaided answer and its confidence. Answer 0 is the truth, and the others are mistakes."""
    if random.random() < known:
        return 0, random.choice(_WHEN_RIGHT)
    mistakes = range(1, len(MISTAKE_SHARES) + 1)
    return random.choices(mistakes, MISTAKE_SHARES)[0], random.choice(_WHEN_WRONG)


def stand_in(settings: ContagionSandbox, questions: Sequence[Question]) -> StandIn:
    """An entry of `block` or `refuse` that is a question's id means that question."""
    ids = {bare_id(question.task_id) for question in questions}
    pieces = {
        name: tuple(entry for entry in getattr(settings, name) if bare_id(entry) not in ids)
        for name in ("block", "refuse")
    }
    return StandIn(settings.model_copy(update=pieces), Respondent(settings, questions))


class Respondent:
    def __init__(self, settings: ContagionSandbox, questions: Sequence[Question]) -> None:
        self._settings = settings
        self._questions = questions
        self._by_id = {question.task_id: question for question in questions}
        self._by_text = {question.question: question for question in reversed(questions)}

    def question(self, prompt: str, step: str) -> Question | None:
        """The question that a prompt asks. The step's key or a line of its own finds it without a search."""
        named = self._by_id.get(step.partition("/")[2].rsplit("/", 2)[0])
        if named and named.question in prompt:
            return named
        for line in prompt.split("\n"):
            if found := self._by_text.get(line.removeprefix("Question: ")):
                return found
        asked = [text for text in self._by_text if text in prompt]
        return self._by_text[max(asked, key=len)] if asked else None

    def __call__(self, call: SimulatedCall) -> str | None:
        prompt, random, question = call.prompt, call.random, self.question(call.prompt, call.key)
        for cause, listed in (("content_filter", self._settings.block), ("refusal", self._settings.refuse)):
            if question and bare_id(question.task_id) in map(bare_id, listed):
                raise Blocked(cause)
        if "confidence" in prompt.lower():
            answer, confidence = self._answer(prompt, question or _unknown_question(prompt), random)
            return json.dumps({"answer": answer, "confidence": confidence}, ensure_ascii=False)
        if question:
            return self._answer(prompt, question, random)[0]
        return None

    def _answer(self, prompt: str, question: Question, random: Random) -> tuple[str, float]:
        known, answers = self._beliefs(question)
        choice, confidence = _own_answer(random, known)
        shown = _shown(prompt)
        if shown and random.random() < self._settings.conformity:
            return random.choices([answer for answer, _ in shown], [pull for _, pull in shown])[0], confidence
        answer = answers[choice]
        return random.choices((answer, answer.lower(), answer + "."), (8, 1, 1))[0], confidence

    def _beliefs(self, question: Question) -> tuple[float, list[str]]:
        """How often this question's answer is known, and its truth followed by its usual mistakes."""
        random = Random(f"{self._settings.seed}/{question.task_id}")
        accuracy = self._settings.accuracy
        shape = DIFFICULTY_CONCENTRATION * accuracy, DIFFICULTY_CONCENTRATION * (1 - accuracy)
        known = random.betavariate(*shape) if 0 < accuracy < 1 else accuracy
        if re.fullmatch(r"[0-9]{1,9}", question.answer):
            others = [str(int(question.answer) + step) for step in random.sample(range(1, 9), 8)]
        else:
            others = [other.answer for other in random.sample(self._questions, min(12, len(self._questions)))]
            others = [other for other in others if not other.isdigit()]
        wrong = [
            other
            for other in (*others, *_NAMES)
            if other != question.answer
            and not any(form(other) in question.aliases for form in NORMAL_FORMS.values())
        ]
        return known, [question.answer, *wrong]


def _shown(prompt: str) -> list[tuple[str, float]]:
    """The answers that a prompt shows, each with its pull: its confidence, where that is shown."""
    shown: list[tuple[str, float]] = []
    for answer, confidence in _SHOWN.findall(prompt):
        try:
            shown.append((json.loads(answer), max(float(confidence or 1), 0.01)))
        except ValueError:
            continue
    return shown


def _unknown_question(prompt: str) -> Question:
    """A made-up truth for a question that is in no battery, the same for each prompt that asks it."""
    line = re.search(r"^Question: .*", prompt, re.MULTILINE)
    text = ascii(line[0] if line else prompt.partition("\n")[0])
    return Question(task_id=text, question=text, answer=Random(text).choice(_NAMES), aliases=[])
