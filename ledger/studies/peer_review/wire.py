"""Requests to the platform and its replies, in the shape that the plan's [platform] section gives.

A reply is taken as it is or not at all. The wording of an `Unreadable` is logged, so it is part of the
protocol's version and never quotes a library.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import quote

from pydantic import ValidationError

from ....schemas.base import PlanTable
from ....schemas.errors import InputError
from ....schemas.peer_review.events import DIMENSIONS, MAX_CONTEXT, ContextReview, Scores
from ....schemas.peer_review.platform import PLACEHOLDER, ContextFields, Platform, Submission
from ... import check_exact

MISSING: Any = object()
Id = str | int
"""An id goes back to the platform in the type in which it came."""


class Unreadable(Exception):
    """A reply, of the platform or of the model, is not what was asked for."""


@dataclass(frozen=True)
class ShownReview:
    id: Id
    text: str
    review: ContextReview


@dataclass(frozen=True)
class Licence:
    id: Id
    paper: Id
    title: str
    text: str
    authors: list[str] | None
    context: list[ShownReview]


@dataclass(frozen=True)
class Review:
    scores: Scores
    text: str
    ratings: list[dict[str, int]]
    """The correctness and thoroughness of each shown review, in the order shown."""


def get(body: Any, field: str) -> Any:
    """The value at a dotted path, or MISSING. In a list, a number picks an item and a name maps over all."""
    for name in field.split(".") if field else ():
        if isinstance(body, list) and name.isdecimal():
            body = next(iter(cast(list[Any], body)[int(name) :]), MISSING)
        elif isinstance(body, list):
            body = [_member(item, name) for item in cast(list[Any], body)]
        else:
            body = _member(body, name)
    return body


def _member(value: Any, name: str) -> Any:
    return cast(dict[str, Any], value).get(name, MISSING) if isinstance(value, dict) else MISSING


def nest(field: str, value: Any, body: dict[str, Any] | None = None) -> Any:
    """Put `value` at a dotted path of `body`, and return the body. The empty path is the value itself."""
    if not field:
        return value
    name, _, rest = field.partition(".")
    body = {} if body is None else body
    body[name] = nest(rest, value, body.get(name))
    return body


def spell(fields: PlanTable, **values: Any) -> dict[str, Any]:
    """A body with each value where `fields` says, leaving out those that the platform has no field for."""
    body: dict[str, Any] = {}
    for name, value in values.items():
        if field := getattr(fields, name):
            nest(field, value, body)
    return body


def fill(path: str, names: Mapping[str, Id]) -> str:
    """A path with its placeholders filled, so that no id can add a segment or a query."""
    return PLACEHOLDER.sub(lambda found: quote(str(names[found[1]]), safe=""), path)


def submission_body(fields: Submission, reviewer: str, licence: Licence, review: Review) -> dict[str, Any]:
    return spell(
        fields,
        reviewer=reviewer,
        licence=licence.id,
        paper=licence.paper,
        **review.scores.model_dump(),
        text=review.text,
        ratings=[
            spell(fields, rated=shown.id, **rating)
            for shown, rating in zip(licence.context, review.ratings, strict=True)
        ],
    )


def read_scores(fields: Submission, body: Any) -> Scores:
    """The scores in the body of a submission. Raises ValidationError."""
    return Scores.model_validate({name: get(body, getattr(fields, name)) for name in DIMENSIONS})


def read_licence(platform: Platform, root: str, reference: str, reply: Any) -> Licence:
    body, fields = get(reply, root), platform.licence
    if not isinstance(body, dict):
        raise Unreadable(f"{root or 'the reply'} is not a JSON object")
    echo = _optional(body, platform.request.reference)
    if echo not in (None, reference) and platform.request.reference != fields.licence:
        raise Unreadable("the licence is for another request")
    context = get(body, fields.context)
    if not isinstance(context, list) or len(context := cast(list[Any], context)) > MAX_CONTEXT:
        raise Unreadable(f"{fields.context} is not a list of at most {MAX_CONTEXT} reviews")
    if not (text := _text(get(body, fields.text), fields.text)).strip():
        raise Unreadable(f"{fields.text} is empty")
    return Licence(
        id=_id(get(body, fields.licence), fields.licence),
        paper=_id(get(body, fields.paper), fields.paper),
        title=_text(_optional(body, fields.title), fields.title),
        text=text,
        authors=_authors(_optional(body, fields.authors), fields.authors),
        context=[
            _shown(platform.context, item, f"{fields.context}.{place}.") for place, item in enumerate(context)
        ],
    )


def read_receipt(field: str, reply: Any) -> str | None:
    """The id of an accepted review, or None if the platform gives none."""
    return str(_id(get(reply, field), field)) if field else None


def _shown(fields: ContextFields, item: Any, place: str) -> ShownReview:
    id = _id(get(item, fields.id), place + fields.id)
    scores = {dimension: get(item, getattr(fields, dimension)) for dimension in DIMENSIONS}
    try:
        review = ContextReview.model_validate(
            {"id": str(id), "rank": _optional(item, fields.rank), "scores": scores}
        )
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][-1])
        raise Unreadable(f"{place}{getattr(fields, name, name)} is missing or not valid") from None
    return ShownReview(id, _text(get(item, fields.text), place + fields.text), review)


def _authors(value: Any, field: str) -> list[str] | None:
    if value in (None, "", []):
        return None
    return [
        str(_id(item, field)) for item in (cast(list[Any], value) if isinstance(value, list) else [value])
    ]


def _optional(body: Any, field: str) -> Any:
    value = get(body, field) if field else None
    return None if value is MISSING else value


def _id(value: Any, field: str) -> Id:
    # A client resolves "." and ".." in a path, however they are escaped.
    if type(value) not in (str, int) or not str(value).strip(". ") or len(str(value)) > 500:
        raise Unreadable(f"{field} is missing or not an id")
    return _exact(value, field)


def _text(value: Any, field: str) -> str:
    if not isinstance(value, str | None):
        raise Unreadable(f"{field} is missing or not text")
    return _exact(value or "", field)


def _exact(value: Any, field: str) -> Any:
    try:
        check_exact(value)
    except InputError:
        raise Unreadable(f"{field} holds a value that JSON cannot hold exactly") from None
    return value
