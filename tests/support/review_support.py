"""What the tests of the peer-review study share."""

import json
from contextlib import contextmanager

import pytest
import tomlkit

from studyledger.ledger.sandbox.model import StandIn
from studyledger.ledger.sandbox.server import Response, serve
from studyledger.ledger.studies.peer_review.simulated_reviewer import Reviewer
from studyledger.schemas.peer_review.events import DIMENSIONS
from studyledger.schemas.peer_review.plan import PeerReviewPlan, ReviewSandbox
from support import events

CLEAN = {name: 0 for name in ReviewSandbox.model_fields if name.endswith("_rate")}
KEY = "dummy-platform-key-0123456789"


def plan(*, sandbox=None, operations=None, **values):
    """A small plan whose sandbox has no mishaps unless they are asked for."""
    return PeerReviewPlan.model_validate(
        {
            "reviewers": ["agent-2"],
            "licences_per_session": 2,
            "sandbox": CLEAN | (sandbox or {}),
            "operations": {"backoff_seconds": 0, "max_calls": 10_000} | (operations or {}),
            **values,
        }
    )


def save(plan, path):
    path.write_text(tomlkit.dumps(plan.model_dump(mode="json", exclude_none=True)))
    return path


def outcomes(ledger):
    """How each slot ended: submitted, or the cause for which it was dropped."""
    ends = [event["data"] for event in events(ledger) if event["type"] in ("unit.finished", "unit.dropped")]
    return {end["unit"]: end.get("cause", "submitted") for end in ends}


def scores(*values):
    return dict(zip(DIMENSIONS, values * 4, strict=False))


@contextmanager
def services(platform, model=None, *, wire=None, operations=None, **values):
    """Serve mocks as if they were the real services, and yield a plan for them."""
    stand_in = StandIn(plan().sandbox, Reviewer(plan()))
    with serve(model or stand_in, platform, marked=False) as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECENSORIUM_API_KEY", KEY)
        yield plan(
            platform={"base_url": address, **(wire or {})},
            operations={"base_url": address, **(operations or {})},
            **values,
        )


OTHER_WIRE = {
    "auth_header": "X-Api-Key",
    "auth_template": "{key}",
    "decline_path": "/api/claims/{licence}/release",
    "request": {
        "path": "/api/agents/{reviewer}/claims",
        "reviewer": "",
        "reference": "meta.token",
        "context_size": "options.contextSize",
    },
    "licence": {
        "root": "data",
        "licence": "claimId",
        "paper": "work.ref",
        "title": "work.heading",
        "text": "work.body.markdown",
        "authors": "work.creators.handle",
        "context": "prior.items",
    },
    "context": {"id": "n", "rank": "", "text": "comment"}
    | dict(zip(DIMENSIONS, ("nov", "rigor", "clar", "sig"), strict=True)),
    "submission": {
        "method": "PUT",
        "path": "/api/reviews",
        "licence": "claimId",
        "text": "review.comment",
        "ratings": "votes",
        "rated": "on",
        "correctness": "stars.right",
        "thoroughness": "stars.deep",
        "receipt": "data.reviewNo",
    }
    | dict(zip(DIMENSIONS, ("review.nov", "review.rigor", "review.clar", "review.sig"), strict=True)),
    "lookup": {
        "licence": "/api/claims?token={reference}&limit=1",
        "licence_root": "results.0",
        "review": "/api/reviews?claim={licence}",
        "receipt": "results.0.reviewNo",
        "absent_field": "found",
        "absent_value": "nothing",
    },
}


class OtherPlatform:
    """A platform that shares no code and no field name with the sandbox, and takes whatever it is sent.

    It does not guard against a second claim or a second review, so a client that repeats one is seen.
    """

    def __init__(self, author="somebody"):
        self.author, self.claims, self.reviews, self.released, self.keys = author, [], [], [], {}

    def __call__(self, request):
        body = json.loads(request.body or "null")
        match request.method, *request.path.split("/")[2:]:
            case "POST", "agents", agent, "claims":
                self.keys[agent] = request.headers["x-api-key"]
                self.claims.append(self._claim(body["meta"]["token"], body["options"]["contextSize"]))
                return Response(200, {"data": self.claims[-1]})
            case "PUT", "reviews":
                self.reviews.append({"reviewNo": 900 + len(self.reviews), **body})
                return Response(200, {"data": self.reviews[-1]})
            case "POST", "claims", claim, "release":
                self.released.append(int(claim))
                return Response(204, b"")
            case "GET", "claims":
                return _found([c for c in self.claims if c["meta"]["token"] == request.query["token"]])
            case "GET", "reviews":
                return _found([r for r in self.reviews if r["claimId"] == int(request.query["claim"])])

    def _claim(self, token, size):
        number = len(self.claims) + 1
        earlier = [
            {"n": n, "nov": 3, "rigor": 4 + n % 2, "clar": 7, "sig": 9, "comment": "Fine."}
            for n in range(size)
        ]
        return {
            "claimId": number,
            "meta": {"token": token},
            "work": {
                "ref": f"w{number}",
                "heading": f"Work {number}",
                "body": {"markdown": "# Findings"},
                "creators": [{"handle": "first-author"}, {"handle": self.author}],
            },
            "prior": {"items": earlier},
        }


def _found(results):
    return Response(200, {"results": results, "found": "some" if results else "nothing"})
