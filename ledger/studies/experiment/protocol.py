"""The declared experiment: ask each item in each of its conditions, and read the outcomes."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ....schemas.experiment.declaration import ONLY_ITEM
from ....schemas.experiment.outcomes import Outcome
from ....schemas.experiment.plan import ExperimentPlan
from ....schemas.experiment.prompts import answered, fill
from ....schemas.wording import counted
from ... import Blocked, Event, Reply, Run, Study, without_reasoning
from .description import describe
from .design import Trial, assign_between, trials
from .scoring import Stimulus, score
from .simulated import simulate
from .tables import tables


async def protocol(run: Run, plan: ExperimentPlan) -> None:
    rows = run.items("items") if plan.items else {ONLY_ITEM: dict[str, Any]()}
    arms = await assign_between(run, plan, rows)
    await run.each(trials(run, plan, arms), lambda trial: _trial(run, plan, trial, rows[trial.item]))


async def _trial(run: Run, plan: ExperimentPlan, trial: Trial, row: Mapping[str, Any]) -> dict[str, Any]:
    """A block or a refusal drops the unit. Otherwise its result holds the status and each outcome's value."""
    order = list(plan.options)
    if plan.shuffle_options:
        order = run.draw(f"{trial}/options", order, len(order))
        await run.log("options.drawn", f"{trial}/options", order=[list(plan.options).index(o) for o in order])
    texts = plan.texts(row, trial.condition, order)
    shown = Stimulus(row, {name: fill(plan.options[name], texts) for name in order})
    replies = await _converse(run, plan, trial, texts)

    values: dict[str, float | None] = dict.fromkeys(plan.outcomes)
    cut = False
    for name, outcome in plan.outcomes.items():
        number = outcome.reply or plan.replies_per_trial
        reply = replies[min(number, len(replies)) - 1]
        if number <= len(replies) and not outcome.rubric:
            values[name] = score(outcome, reply, shown)
        elif number <= len(replies) and _is_whole(reply):
            values[name] = await _judge(run, f"{trial}/judge-{name}", outcome, reply, texts, shown)
        cut |= values[name] is None and reply.truncated
    status = "cut" if cut else "unreadable" if None in values.values() else "scored"
    if status != "scored":
        await run.log("value.missing", f"{trial}/missing", status=status)
    return {"status": status, "values": values}


async def _converse(run: Run, plan: ExperimentPlan, trial: Trial, texts: Mapping[str, str]) -> list[Reply]:
    """The model's replies. The conversation ends early at one that is cut or empty."""
    turns, system = plan.turns(trial.condition), fill(plan.system or "", texts)
    asking = answered(turns)
    messages: list[Any] = []
    replies: list[Reply] = []
    for place, turn in enumerate(turns):
        messages.append({"role": turn.role, "content": fill(turn.content, texts)})
        if place in asking:
            reply = await run.ask(
                f"{trial}/reply-{len(replies) + 1}",
                list(messages),
                system=system if system.strip() else None,
                model=plan.model_of(trial.condition),
                schema=plan.reply_schema if place == asking[-1] else None,
                may_be_cut=place == asking[-1] and _needs_one_token(plan),
            )
            replies.append(reply)
            if place == asking[-1] or not _is_whole(reply):
                break
            messages.append(reply.message)
    return replies


def _needs_one_token(plan: ExperimentPlan) -> bool:
    """Whether only probabilities are read from the last reply."""
    of_the_last = (each for each in plan.outcomes.values() if each.reply in (None, plan.replies_per_trial))
    return all(outcome.kind == "probability" for outcome in of_the_last)


def _is_whole(reply: Reply) -> bool:
    return not reply.truncated and bool(without_reasoning(reply.text))


async def _judge(
    run: Run, key: str, outcome: Outcome, reply: Reply, texts: Mapping[str, str], shown: Stimulus
) -> float | None:
    """The plan's checks keep the factors out of the rubric. Reasoning often quotes them, so it goes."""
    prompt = fill(outcome.rubric or "", {**texts, "reply": without_reasoning(reply.text)})
    with suppress(Blocked):
        return score(outcome, await run.ask(key, prompt, model=outcome.model), shown)
    return None


def caveats(events: Iterable[Event]) -> list[str]:
    """The audit counts such a trial as finished, so the disclosure must say that it lacks a value."""
    statuses = [event.data.get("status") for event in events if event.type == "value.missing"]
    text = (
        f"{counted(len(statuses), 'finished trial')} gave no value for at least one outcome "
        f"({statuses.count('unreadable'):,} unreadable, {statuses.count('cut'):,} cut). None was replaced."
    )
    return [text] if statuses else []


_NOT_REPLACED = "As registered, the trial counts as missing and was not replaced."

study = Study(
    "experiment",
    ExperimentPlan,
    protocol,
    contingencies={"content_filter": _NOT_REPLACED, "refusal": _NOT_REPLACED},
    caveats=caveats,
    simulate=simulate,
    tables=tables,
    analyse="studyledger.analyses.experiment.analysis:analyse",
    power="studyledger.analyses.experiment.power:power",
    describe=describe,
    rehearsed_units=8,
)
versions = (study,)
