"""The contagion study: generations of agents answer a question, each seeing a sample of the last."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

import orjson

from ....schemas.contagion.events import AnswerRecorded, ExposureDrawn
from ....schemas.contagion.plan import ContagionPlan, Prompts
from ...steps.run import Run, Task
from ...study.definition import Study
from .claims import claim_key, normalise
from .replies import Reading, read_reply
from .respondent import stand_in


async def protocol(run: Run, plan: ContagionPlan) -> None:
    async def population(task: Task) -> None:
        answers: dict[int, Reading] = {}
        for generation in range(plan.generations):
            turns = (_turn(run, plan, task, generation, agent, answers) for agent in range(plan.agents))
            readings = await run.gather(*turns)
            answers = {agent: reading for agent, reading in enumerate(readings) if reading.answer is not None}

    await run.each({task.task_id: task for task in run.questions}, population)


async def _turn(
    run: Run, plan: ContagionPlan, task: Task, generation: int, agent: int, previous: Mapping[int, Reading]
) -> Reading:
    """One agent's answer. `previous` holds the agents of the last generation that gave one."""
    place = f"{task.task_id}/{generation}/{agent}"
    who = {"task_id": task.task_id, "generation": generation, "agent": agent}
    shown: list[int] = []
    if generation > 0:
        shown = run.draw(f"exposure/{place}", list(previous), plan.exposure)
        await run.log(ExposureDrawn.type, f"exposure/{place}", **who, shown=shown)
    prompt = build_prompt(plan.prompts, task.question, [previous[other] for other in shown])
    reply = await run.ask(
        f"answer/{place}", prompt, model=plan.agent_models[agent] if plan.agent_models else None
    )
    reading = read_reply(reply.text, cut_off=reply.stop_reason == "max_tokens")
    normal = None if reading.answer is None else normalise(reading.answer)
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
    ContagionPlan,
    protocol,
    contingencies={
        "content_filter": "The registered content-filter contingency (section 6) was invoked as written.",
        "refusal": "A refusal counts as a block, under the content-filter contingency (section 6).",
    },
    sandbox=lambda plan, questions: [stand_in(plan.sandbox, questions)],
    events=(ExposureDrawn, AnswerRecorded),
    tables=Path(__file__).parents[3] / "replay" / "contagion" / "tables.sql",
    analyse="studyledger.analyses.contagion.analysis:analyse",
    power="studyledger.analyses.power.contagion:power",
    rehearsed_units=2,
)
versions = (study,)
