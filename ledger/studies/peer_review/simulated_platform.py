"""A simulated review platform that speaks whatever the plan's [platform] section describes.

What a request gets follows from its content and the seed, and a licence's id holds all that is needed to
honour it. So a run that is killed together with its sandbox ends as an unbroken one does.
"""

import re
import threading
import time
from collections.abc import Callable
from itertools import count
from random import Random
from typing import Any, cast
from urllib.parse import parse_qsl, unquote

from pydantic import TypeAdapter, ValidationError

from ....schemas.peer_review.events import Rating
from ....schemas.peer_review.plan import PeerReviewPlan
from ....schemas.peer_review.platform import PLACEHOLDER
from ... import Request, Response, read_exact
from .simulated_reviewer import judge, on_scale
from .wire import MISSING, get, nest, read_scores, spell

_TOP_SLICE = 3
_SIZES = range(5, 21)
_ID = re.compile(r"sim_(?:lic|ppr)_([0-9a-f]{12})(?:_(\d\d?))?")
_RATINGS = TypeAdapter(list[Rating])

Names = dict[str, Any]
"""What a request says of its reviewer, reference, licence and paper."""


class SimulatedPlatform:
    def __init__(self, plan: PeerReviewPlan) -> None:
        self._wire, self._settings = plan.platform, plan.sandbox
        self._excluded = (*plan.reviewers, *plan.own_agents, *plan.reciprocal_authors)
        # A restarted sandbox would limit the same request again, so a run that cannot retry is spared.
        self._rate_limit_rate = plan.sandbox.rate_limit_rate if plan.operations.retries else 0
        self._lock = threading.Lock()
        self._limited = set[str]()
        self._licences: dict[str, Response] = {}
        self._reviews: dict[str, str] = {}
        self._unnamed = count()
        wire = plan.platform
        self._routes: list[tuple[str, str, Callable[[Names, Any], Response]]] = [
            ("POST", wire.request.path, self._assign),
            (wire.submission.method, wire.submission.path, self._accept),
            ("POST", wire.decline_path, lambda names, body: Response(200, {})),
            ("GET", wire.lookup.licence, self._find_licence),
            ("GET", wire.lookup.review, self._find_review),
        ]

    def __call__(self, request: Request) -> Response | None:
        for method, path, handle in self._routes:
            if method == request.method and (names := _match(path, request)) is not None:
                with self._lock:
                    response = self._answer(request, names, handle)
                time.sleep(self._settings.latency_ms / 1000)
                return response
        return None

    def _answer(self, request: Request, names: Names, handle: Callable[[Names, Any], Response]) -> Response:
        if not request.headers.get(self._wire.auth_header.lower()):
            return _error(401, "no_key")
        try:
            body = read_exact(request.body or b"null")
        except ValueError:
            return _error(400, "not_json")
        content = f"{request.method}/{request.path}/{request.query}/{body}"
        if content not in self._limited and self._happens(self._rate_limit_rate, "limit", content):
            self._limited.add(content)
            return Response(429, {"error": {"code": "rate_limited"}}, {"retry-after": "0"})
        return handle(names, body)

    def _assign(self, names: Names, body: Any) -> Response:
        fields, settings = self._wire.request, self._settings
        size = get(body, fields.context_size)
        if type(size) is not int or size not in _SIZES:
            return _error(422, "context_size_out_of_range")
        reference = str(_named(names, "reference", body, fields.reference) or next(self._unnamed))
        if reference in self._licences:
            return _error(409, "reference_in_use")
        if self._happens(settings.failure_rate, "failure", reference):
            return _error(500, "simulated_failure")
        if self._happens(settings.conflict_rate, "conflict", reference):
            self._licences[reference] = _error(409, "no_paper_available")
        elif self._happens(settings.refusal_rate, "refusal", reference):
            self._licences[reference] = _error(403, "licence_refused")
        else:
            licence = self._licence(f"{self._random('paper', reference).getrandbits(48):012x}", size)
            self._licences[reference] = Response(200, nest(self._wire.lookup.licence_root, licence))
            return self._deliver(nest(self._wire.licence.root, licence), reference)
        return self._licences[reference]

    def _licence(self, paper: str, size: int) -> dict[str, Any]:
        settings, random = self._settings, self._random("author", paper)
        title = f"Simulated paper {paper}"
        excluded = random.random() < settings.excluded_author_rate
        author = random.choice(self._excluded) if excluded else f"simulated-author-{random.randrange(1000)}"
        context: list[dict[str, Any]] = []
        for rank in self._shown_ranks(paper, size):
            judgement = judge(settings.seed, title, self._random("review", f"{paper}/{rank}"))
            scores = {dimension: on_scale(value) for dimension, value in judgement.items()}
            text = "A simulated earlier review."
            context.append(
                spell(self._wire.context, id=f"sim_rev_{paper}_{rank}", rank=rank, text=text, **scores)
            )
        return spell(
            self._wire.licence,
            licence=f"sim_lic_{paper}_{size}",
            paper=f"sim_ppr_{paper}",
            title=title,
            text=f"{title} stands in for a real one, and reports nothing.",
            authors=None if settings.hide_authors else [author],
            context=context,
        )

    def _shown_ranks(self, paper: str, size: int) -> list[int]:
        """The frozen context: the top slice by peer rank, then a sample of the rest, as far as they go."""
        random = self._random("context", paper)
        existing = (
            random.randrange(20) if random.random() < self._settings.thin_rate else random.randint(20, 40)
        )
        ranks = range(1, existing + 1)
        rest = ranks[_TOP_SLICE:]
        return [*ranks[:_TOP_SLICE], *random.sample(rest, len(rest))][:size]

    def _accept(self, names: Names, body: Any) -> Response:
        fields = self._wire.submission
        licence, paper = (_named(names, name, body, getattr(fields, name)) for name in ("licence", "paper"))
        found = _ID.fullmatch(str(licence or paper))
        if not found:
            return _error(404, "no_such_licence")
        paper, size = found.groups()
        if not self._is_valid(body, paper, int(size) if size else None):
            return _error(422, "invalid_review")
        if paper in self._reviews or self._happens(self._settings.conflict_rate, "conflict", paper):
            return _error(409, "already_reviewed" if paper in self._reviews else "licence_expired")
        receipt = f"sim_rev_{paper}"
        self._reviews[paper] = receipt
        return self._deliver(spell(fields, receipt=receipt), paper)

    def _is_valid(self, body: Any, paper: str, size: int | None) -> bool:
        fields = self._wire.submission
        ratings = get(body, fields.ratings) if fields.ratings else list[Any]()
        try:
            read_scores(fields, body)
            for name in (fields.correctness, fields.thoroughness):
                _RATINGS.validate_python(get(ratings, name))
        except ValidationError:
            return False
        if fields.ratings and size:
            shown = [f"sim_rev_{paper}_{rank}" for rank in self._shown_ranks(paper, size)]
            if sorted(map(str, cast(list[Any], get(ratings, fields.rated)))) != sorted(shown):
                return False
        return isinstance(text := get(body, fields.text), str) and bool(text.strip())

    def _find_licence(self, names: Names, _: Any) -> Response:
        return self._licences.get(names["reference"]) or self._never_received()

    def _find_review(self, names: Names, _: Any) -> Response:
        found = _ID.fullmatch(names.get("licence") or names["paper"])
        if found and found[1] in self._reviews:
            return Response(200, nest(self._wire.lookup.receipt, self._reviews[found[1]]))
        return self._never_received()

    def _never_received(self) -> Response:
        lookup = self._wire.lookup
        return Response(404, spell(lookup, absent_field=lookup.absent_value))

    def _deliver(self, body: Any, subject: str) -> Response:
        lost = self._happens(self._settings.lost_reply_rate, "lost", subject)
        return _error(502, "simulated_lost_reply") if lost else Response(201, body)

    def _happens(self, rate: float, what: str, subject: str) -> bool:
        return self._random(what, subject).random() < rate

    def _random(self, what: str, subject: str) -> Random:
        return Random(f"{self._settings.seed}/{what}/{subject}")


def _match(template: str, request: Request) -> Names | None:
    """The values of a path's placeholders, or None if the request is for another path."""
    path, _, query = template.partition("?")
    pairs = [(path, request.path, "[^/]+")]
    pairs += [(pattern, request.query.get(name, ""), ".+") for name, pattern in parse_qsl(query)]
    names: Names = {}
    for pattern, text, value in pairs:
        pieces = PLACEHOLDER.split(pattern)
        found = re.fullmatch(f"({value})".join(map(re.escape, pieces[::2])), text)
        if not found:
            return None
        names.update(zip(pieces[1::2], map(unquote, found.groups()), strict=True))
    return names


def _named(names: Names, name: str, body: Any, field: str) -> Any:
    """A value that a request gives in its path or in its body."""
    value = names.get(name, get(body, field) if field else None)
    return None if value is MISSING else value


def _error(status: int, code: str) -> Response:
    return Response(status, {"error": {"code": code}})
