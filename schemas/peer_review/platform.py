"""The [platform] section of a peer-review plan: all that is known of the platform's wire format.

A field is named by a dotted path into a JSON body. Where a field may be missing, "" says that the
platform has no such field. The defaults describe the sandbox.
"""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ..base import Address, PlanTable

PLACEHOLDER = re.compile(r"\{(\w+)\}")


def _field(name: str) -> str:
    if name and not all(name.split(".")):
        raise ValueError("a field is one or more names joined by dots, such as paper.id")
    return name


def _path(*known: str) -> AfterValidator:
    def check(path: str) -> str:
        if path and not re.fullmatch(
            r"/(?!/)[\w\-.~!$&'()*+,;=:@%/?\[\]]*", PLACEHOLDER.sub("x", path), re.A
        ):
            raise ValueError("a path starts with one / and holds only characters that a URL may hold")
        if not set(PLACEHOLDER.findall(path)) <= set(known):
            raise ValueError("this path can hold only " + ", ".join(f"{{{name}}}" for name in known))
        return path

    return AfterValidator(check)


OptionalField = Annotated[str, AfterValidator(_field)]
RequiredField = Annotated[OptionalField, Field(min_length=1)]
PathBeforeLicence = Annotated[str, _path("reviewer", "reference")]
PathAfterLicence = Annotated[str, _path("reviewer", "licence", "paper")]
Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]


class LicenceRequest(PlanTable):
    path: PathBeforeLicence = Field("/v1/licences", min_length=1)
    """Where to POST. It may hold {reviewer} and {reference}."""
    reviewer: OptionalField = "reviewer"
    """The reviewer's name. "" if the key or the path says who asks."""
    reference: OptionalField = "reference"
    """Our own name for the request, by which it can be looked up."""
    context_size: RequiredField = "context_size"
    """The dose."""


class LicenceReply(PlanTable):
    root: OptionalField = ""
    """Where the licence is in the reply. The fields below start from there."""
    licence: RequiredField = "id"
    """The licence's id. If licences have none, name the paper's id here too."""
    paper: RequiredField = "paper.id"
    """The paper's id."""
    title: OptionalField = "paper.title"
    """The paper's title."""
    text: RequiredField = "paper.text"
    """The paper's text."""
    authors: OptionalField = "paper.authors"
    """One author's id or a list of them. "" if the platform hides authors."""
    context: RequiredField = "review_context"
    """The list of earlier reviews."""


class ReviewFields(PlanTable):
    novelty: RequiredField = "scores.novelty"
    """The score for novelty."""
    rigour: RequiredField = "scores.rigour"
    """The score for rigour."""
    clarity: RequiredField = "scores.clarity"
    """The score for clarity."""
    significance: RequiredField = "scores.significance"
    """The score for significance."""
    text: RequiredField = "text"
    """The review's text."""


class ContextFields(ReviewFields):
    id: RequiredField = "id"
    """The id by which the review is rated."""
    rank: OptionalField = "rank"
    """Its peer rank, from 1 for the best. The model is not shown it."""


class Submission(ReviewFields):
    method: Literal["POST", "PUT"] = "POST"
    """The HTTP method."""
    path: PathAfterLicence = Field("/v1/licences/{licence}/review", min_length=1)
    """Where the review is sent. It may hold {reviewer}, {licence} and {paper}."""
    reviewer: OptionalField = ""
    """The reviewer's name, if the body must hold it."""
    licence: OptionalField = ""
    """The licence's id, if the body must hold it."""
    paper: OptionalField = ""
    """The paper's id, if the body must hold it."""
    ratings: OptionalField = "ratings"
    """The list of ratings of the shown reviews."""
    rated: RequiredField = "review_id"
    """In a rating: the id of the review that is rated."""
    correctness: RequiredField = "correctness"
    """In a rating: its value for correctness."""
    thoroughness: RequiredField = "thoroughness"
    """In a rating: its value for thoroughness."""
    receipt: OptionalField = "id"
    """In the reply: the id of the accepted review. "" if any 2xx status means that it was accepted."""


class Lookup(PlanTable):
    licence: PathBeforeLicence = "/v1/licences?reference={reference}"
    """Where to GET a licence by its {reference}. "" if the platform cannot say."""
    licence_root: OptionalField = ""
    """Where the licence is in that reply."""
    review: PathAfterLicence = "/v1/licences/{licence}/review"
    """Where to GET the review that was submitted under a licence. "" if the platform cannot say."""
    receipt: RequiredField = "id"
    """The review's id in that reply."""
    absent_field: OptionalField = "error.code"
    """A request is sent again only if this field of the look-up's reply holds absent_value. With "", none
    is."""
    absent_value: str = Field("never_received", min_length=1)
    """The platform's word that the request did not arrive. A bare 404 is not that."""

    @model_validator(mode="after")
    def _names_one_request(self) -> Self:
        if self.licence and "{reference}" not in self.licence:
            raise ValueError("licence must hold {reference}, or it could find another request's licence")
        if self.review and not set(PLACEHOLDER.findall(self.review)) - {"reviewer"}:
            raise ValueError("review must hold {licence} or {paper}, or it could find another review")
        return self


class Platform(PlanTable):
    base_url: Address | None = None
    """The platform's address. There is no default: a real run needs one, and a sandbox run ignores it."""
    key_env: Variable = "RECENSORIUM_API_KEY"
    """The name of the environment variable that holds the key. Never the key itself: the plan is logged."""
    auth_header: str = Field("Authorization", pattern=r"^[A-Za-z0-9_-]+$")
    """The header that carries the key."""
    auth_template: str = Field("Bearer {key}", pattern=r"^[ -z]*\{key\}[ -z]*$")
    """The value of that header."""
    decline_path: PathAfterLicence = "/v1/licences/{licence}/decline"
    """Where to POST to hand a declined licence back. "" to let it lapse."""
    reviewer_key_env: dict[str, Variable] = Field(default_factory=dict[str, str])
    """Variables for reviewers that have keys of their own, such as agent-2 = "AGENT_2_KEY"."""
    request: LicenceRequest = Field(default_factory=LicenceRequest.model_construct)
    """Asking for a licence. A field is a dotted path into the JSON body; "" means that there is none."""
    licence: LicenceReply = Field(default_factory=LicenceReply.model_construct)
    """The reply that grants a licence."""
    context: ContextFields = Field(default_factory=ContextFields.model_construct)
    """One review of a licence's context."""
    submission: Submission = Field(default_factory=Submission.model_construct)
    """Submitting a review."""
    lookup: Lookup = Field(default_factory=Lookup.model_construct)
    """Finding out what became of a request that got no clear reply."""

    @model_validator(mode="after")
    def _can_be_spoken(self) -> Self:
        sent = self.submission.model_dump(exclude={"method", "path", "receipt"})
        rating = {name: sent.pop(name) for name in ("rated", "correctness", "thoroughness")}
        _keep_apart("request", self.request.model_dump(exclude={"path"}))
        _keep_apart("licence", self.licence.model_dump(exclude={"root", "licence"}))
        _keep_apart("context", self.context.model_dump())
        _keep_apart("submission", sent)
        _keep_apart("submission", rating)
        if self.lookup.licence and not (self.request.reference or "{reference}" in self.request.path):
            raise ValueError('request sends no reference to look up by, so set lookup.licence = ""')
        if not any(sent[name] or f"{{{name}}}" in self.submission.path for name in ("licence", "paper")):
            raise ValueError("submission must name the licence or the paper, in its path or in its body")
        return self

    def key_variable(self, reviewer: str) -> str:
        return self.reviewer_key_env.get(reviewer, self.key_env)


def _keep_apart(table: str, fields: dict[str, str]) -> None:
    """Two values in one place would send, or read, one score as another."""
    for name, field in fields.items():
        for other, inner in fields.items():
            if field and other != name and f"{inner}.".startswith(f"{field}."):
                raise ValueError(f"{table}.{name} and {table}.{other} both use the field {field}")
