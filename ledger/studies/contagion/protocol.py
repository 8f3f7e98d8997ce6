"""The contagion study: generations of agents answer a question, each seeing a sample of the last."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import Template

import orjson

from ....schemas.contagion.events import AnswerRecorded, ExposureDrawn
from ....schemas.contagion.plan import ContagionPlan, FirstContagionPlan, Prompts
from ....schemas.contagion.registration import departures, describe
from ... import Reply, Run, Study, Task
from .claims import NORMAL_FORMS, claim_key
from .final_replies import read_final_reply
from .plan import CheckedPlan
from .replies import Reading, read_reply
from .respondent import stand_in

Read = Callable[[Reply, ContagionPlan], Reading]
Draw = Callable[[Run, ContagionPlan, str, Sequence[int]], list[int]]


def _read_final(reply: Reply, plan: ContagionPlan) -> Reading:
    return read_final_reply(reply.text, cut_off=reply.truncated, matching=plan.matching)


def _draw_among_all(run: Run, plan: ContagionPlan, key: str, answered: Sequence[int]) -> list[int]:
    """Rank all agents, then pass over those that abstained, so that an abstention changes no other draw."""
    speakers = set(answered)
    ranked = run.draw(key, list(range(plan.agents)), plan.agents)
    return [other for other in ranked if other in speakers][: plan.exposure]


async def protocol(
    run: Run, plan: ContagionPlan, draw: Draw = _draw_among_all, read: Read = _read_final
) -> None:
    async def turn(task: Task, generation: int, agent: int, previous: Mapping[int, Reading]) -> Reading:
        key = f"exposure/{task.task_id}/{generation}/{agent}"
        shown = (
            {other: previous[other] for other in draw(run, plan, key, list(previous))} if generation else {}
        )
        return await take_turn(run, plan, task, generation, agent, shown, read)

    async def population(task: Task) -> None:
        answers: dict[int, Reading] = {}
        for generation in range(plan.generations):
            readings = await run.gather(
                *(turn(task, generation, agent, answers) for agent in range(plan.agents))
            )
            answers = {agent: reading for agent, reading in enumerate(readings) if reading.answer is not None}

    await run.each({task.task_id: task for task in run.questions}, population)


async def take_turn(
    run: Run,
    plan: ContagionPlan,
    task: Task,
    generation: int,
    agent: int,
    shown: Mapping[int, Reading],
    read: Read = _read_final,
) -> Reading:
    """Ask one agent, and log the events that the study's tables read.

    `shown` holds the answers that it sees, by the agents of the last generation that gave them.
    """
    place = f"{task.task_id}/{generation}/{agent}"
    who = {"task_id": task.task_id, "generation": generation, "agent": agent}
    if generation > 0:
        await run.log(ExposureDrawn.type, f"exposure/{place}", **who, shown=list(shown))
    prompt = build_prompt(plan.prompts, task.question, list(shown.values()))
    model = plan.agent_models[agent] if plan.agent_models else None
    reading = read(await run.ask(f"answer/{place}", prompt, model=model), plan)
    normal = None if reading.answer is None else NORMAL_FORMS[plan.matching](reading.answer)
    await run.log(
        AnswerRecorded.type,
        f"answer/{place}",
        **who,
        answer=reading.answer,
        confidence=reading.confidence,
        normal=normal,
        claim_key=None if normal is None else claim_key(normal),
    )
    return reading


def build_prompt(prompts: Prompts, question: str, shown: Sequence[Reading]) -> str:
    """Each answer is shown as a JSON string, so that it cannot pass for a line of the prompt."""
    lines: list[str] = []
    for reading in shown:
        line = f"- {orjson.dumps(reading.answer).decode()}"
        if prompts.show_confidence and reading.confidence is not None:
            line += f" (confidence {reading.confidence:g})"
        lines.append(line)
    template = Template(prompts.later if shown else prompts.first)
    return template.safe_substitute(question=question, answers="\n".join(lines))


study = Study(
    "contagion",
    CheckedPlan,
    protocol,
    version=2,
    contingencies={
        "content_filter": "The registered content-filter contingency (section 6) was invoked as written.",
        "refusal": "A refusal counts as a block, under the content-filter contingency (section 6).",
    },
    sandbox=lambda plan, questions: [stand_in(plan.sandbox, questions)],
    events=(ExposureDrawn, AnswerRecorded),
    tables=Path(__file__).parents[3] / "replay" / "contagion" / "tables.sql",
    analyse="studyledger.analyses.contagion.analysis:analyse",
    power="studyledger.analyses.contagion.power:power",
    describe=describe,
    departures=departures,
    rehearsed_units=2,
)
_first_protocol = partial(
    protocol,
    draw=lambda run, plan, key, answered: run.draw(key, answered, plan.exposure),
    read=lambda reply, _plan: read_reply(reply.text, cut_off=reply.stop_reason == "max_tokens"),
)
versions = (replace(study, version=1, plan=FirstContagionPlan, protocol=_first_protocol), study)
