"""The peer-review field study: a coin sets how many earlier reviews each licence asks to be shown."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ....schemas.events import Question, declared_in
from ....schemas.peer_review import events
from ....schemas.peer_review.events import SubmittedReview
from ....schemas.peer_review.plan import PeerReviewPlan
from ... import Dropped, Event, Reply, Run, Study
from .prompt import read_final_review, read_review, review_prompt
from .registration import NO_RECIPROCAL_LIST, departures, describe
from .slot import Slot
from .wire import Licence, Review, Unreadable

if TYPE_CHECKING:
    from ... import Handler

Reader = Callable[[Reply, int], Review]
"""Reads a reply, given how many reviews were shown."""

_CAUSES = {
    "licence_conflict": "The platform answered the licence request with a conflict (409)",
    "licence_refused": "The platform refused the licence",
    "licence_failed": "The licence request failed",
    "licence_unreadable": "The platform's reply could not be read as a licence",
    "licence_unknown": "The licence request got no reply, and the platform could not say what became of it",
    "own_paper": "The paper was by one of the operator's own agents, and was declined",
    "reciprocal_pair": "The paper's author had reviewed the operator's papers, so it was declined",
    "too_long": "The paper and its context were longer than the plan allows, and were not cut short",
    "content_filter": "The provider's content filter blocked the reviewer",
    "refusal": "The reviewer refused to review the paper",
    "invalid_reply": "The reviewer's reply was not a valid review, and was not submitted",
    "submission_conflict": "The platform answered the submission with a conflict (409)",
    "submission_refused": "The platform refused the submission",
    "submission_failed": "The submission failed, and the platform confirmed that it took no effect",
    "submission_unknown": "The platform could not say whether it had accepted the review, which is left out",
}


async def protocol(run: Run, plan: PeerReviewPlan, version: int = 2) -> None:
    """Version 2 submits no draft and no cut reply, logs each review that is not accepted, and cites the
    platform's own reply as the evidence of a drop."""

    async def sessions(reviewer: str) -> None:
        for session in range(1, plan.sessions + 1):
            for position in range(1, plan.licences_per_session + 1):
                slot = Slot(run, plan.platform, reviewer, session, position, cites_replies=version > 1)
                await run.unit(slot.name, partial(_use_slot, run, plan, slot, version))

    await run.gather(*map(sessions, plan.reviewers))


async def _use_slot(run: Run, plan: PeerReviewPlan, slot: Slot, version: int) -> None:
    read = _read_any_reply if version == 1 else _read_finished_reply
    coin = None
    if slot.position > 1:
        [coin] = run.draw(f"dose/{slot.name}", plan.doses)
        await slot.log("coin.flipped", "dose", dose=coin)
    dose = coin or plan.first_dose
    licence = await slot.request_licence(dose)
    try:
        await _check_authors(plan, slot, licence)
        review = await _write_review(run, plan, slot, licence, read)
    except Dropped:
        await slot.hand_back()
        raise
    written = SubmittedReview.model_validate(
        {
            **slot.place,
            "paper": str(licence.paper),
            "dose": dose,
            "coin": coin,
            "scores": review.scores,
            "text": review.text,
            "context": [
                shown.review.model_dump() | rating
                for shown, rating in zip(licence.context, review.ratings, strict=True)
            ],
        }
    ).model_dump(exclude={"simulated"})
    try:
        platform_id = await slot.submit(licence, review)
    except Dropped:
        if version > 1:
            await run.log("review.unaccepted", f"review/{slot.name}", **written)
        raise
    await run.log("review.submitted", f"review/{slot.name}", **written | {"platform_id": platform_id})


async def _check_authors(plan: PeerReviewPlan, slot: Slot, licence: Licence) -> None:
    excluded = {_folded(author): "reciprocal_pair" for author in plan.reciprocal_authors}
    excluded |= {_folded(agent): "own_paper" for agent in (*plan.reviewers, *plan.own_agents)}
    for author in licence.authors or ():
        if cause := excluded.get(_folded(author)):
            await slot.log("licence.declined", "licence", cause=cause, author=author)
            raise slot.dropped(cause, f"the paper {licence.paper} is by {author}")


def _folded(name: str) -> str:
    return name.strip().casefold()


async def _write_review(run: Run, plan: PeerReviewPlan, slot: Slot, licence: Licence, read: Reader) -> Review:
    prompt = review_prompt(plan.prompts, licence)
    if (size := len(prompt.encode())) > plan.prompts.max_bytes:
        raise slot.dropped("too_long", f"the prompt has {size} bytes")
    reply = await run.ask(f"review/{slot.name}", prompt)
    try:
        return read(reply, len(licence.context))
    except Unreadable as problem:
        raise Dropped("invalid_reply", str(problem), reply.seq) from None


def _read_finished_reply(reply: Reply, shown: int) -> Review:
    if reply.truncated:
        raise Unreadable("the reply was cut short")
    return read_final_review(reply.text, shown)


def _read_any_reply(reply: Reply, shown: int) -> Review:
    try:
        return read_review(reply.text, shown)
    except Unreadable as problem:
        cut = " (it was cut off at max_tokens)" if reply.stop_reason == "max_tokens" else ""
        raise Unreadable(f"{problem}{cut}") from None


def caveats(logged: Iterable[Event]) -> list[str]:
    granted = hidden = imported = 0
    found: list[str] = []
    for event in logged:
        granted += event.type == "licence.granted"
        hidden += event.type == "licence.granted" and not event.data.get("authors")
        imported += event.type == "review.imported"
        # The disclosure of a version 1 ledger stays as it was. Its analysis has this caveat too.
        is_later_version = event.type == "study.registered" and event.data["versions"]["protocol"] > 1
        if is_later_version and not event.data["plan"]["reciprocal_authors"]:
            found = [NO_RECIPROCAL_LIST]
    if imported:
        return ["Observation files name no authors, so own papers and reciprocal pairs could not be checked."]
    if hidden:
        found.append(
            f"The platform hid the authors in {hidden} of {granted} granted licences, "
            "so own papers and reciprocal pairs could not be checked for those."
        )
    return found


def _sandbox(plan: PeerReviewPlan, questions: Sequence[Question]) -> "list[Handler]":
    from ... import StandIn
    from .simulated_platform import SimulatedPlatform
    from .simulated_reviewer import Reviewer

    return [StandIn(plan.sandbox, Reviewer(plan)), SimulatedPlatform(plan)]


_first = Study(
    "peer-review",
    PeerReviewPlan,
    partial(protocol, version=1),
    contingencies={cause: f"{sentence}; the slot was not replaced." for cause, sentence in _CAUSES.items()},
    sandbox=_sandbox,
    caveats=caveats,
    events=declared_in(events),
    tables=Path(__file__).parents[3] / "replay" / "peer_review" / "tables.sql",
    analyse="studyledger.analyses.peer_review.analysis:analyse",
    power="studyledger.analyses.peer_review.power:power",
    describe=describe,
    departures=departures,
    rehearsed_units=2,
    setup_faults=[cause for cause in _CAUSES if cause.startswith(("licence_", "submission_"))],
)
study = replace(_first, version=2, protocol=protocol)
versions = (_first, study)
