"""The reviews that were written but not accepted, as further rows for the tests."""

import statistics
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson
import polars as pl
from duckdb import DuckDBPyConnection
from pydantic import ValidationError

from ...ledger import body_of
from ...ledger.studies.peer_review.wire import Unreadable, read_licence, read_scores
from ...schemas.peer_review.events import DIMENSIONS, SubmittedReview
from ...schemas.peer_review.platform import Platform

UNACCEPTED = ("submission_conflict", "submission_refused", "submission_failed", "submission_unknown")

_LOGGED = """SELECT events.seq, data FROM events JOIN units ON events.key = 'review/' || unit
WHERE type = 'review.unaccepted' AND status = 'dropped' ORDER BY events.seq"""
_EXCHANGES = r"""
WITH exchanges AS (
    SELECT *, regexp_extract(key, '^(?:lookup/)?(licence|submission)/(.+)/\d+$', ['stage', 'slot']) AS step
    FROM events WHERE type IN ('http.requested', 'http.responded')
), granted AS (
    SELECT step.slot, arg_max(key, seq) AS key, arg_max(data, seq) AS data
    FROM exchanges WHERE step.stage = 'licence' AND type = 'http.responded' GROUP BY ALL
), sent AS (
    SELECT step.slot, arg_min(data -> 'request', seq) AS body
    FROM exchanges WHERE starts_with(key, 'submission/') AND type = 'http.requested' GROUP BY ALL
)
SELECT licences.seq, reviewer, dose, as_text(request.data -> 'reference'), granted.key, granted.data, body
FROM licences
JOIN events AS request USING (seq)
JOIN granted ON granted.slot = concat_ws('/', reviewer, session, position)
JOIN sent ON sent.slot = granted.slot
WHERE list_contains(?, status)
ORDER BY licences.seq"""


def with_unaccepted(
    db: DuckDBPyConnection, platform: Platform, scores: pl.DataFrame, context: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of `load.SCORES` and `load.CONTEXT`, with those of the unaccepted reviews added."""
    more_scores, more_context = list[dict[str, Any]](), list[dict[str, Any]]()
    for seq, review in list(_logged(db)) or _read_back(db, platform):
        place = {"reviewer": review.reviewer, "paper": review.paper, "dose": review.dose}
        for dimension in DIMENSIONS:
            cell = {"seq": seq, "dimension": dimension}
            shown = [
                cell | {"slot": slot, "rank": each.rank, "score": score}
                for slot, each in enumerate(review.context, start=1)
                if (score := getattr(each.scores, dimension)) is not None
            ]
            values: list[Any] = [row["score"] for row in shown]
            summary: dict[str, Any] = {
                "context_n": len(values),
                "context_mean": statistics.fmean(values) if values else None,
                "context_sd": statistics.stdev(values) if values[1:] else None,
            }
            more_scores.append(place | cell | {"score": getattr(review.scores, dimension)} | summary)
            more_context += shown
    return (
        scores.vstack(pl.DataFrame(more_scores, scores.schema)),
        context.vstack(pl.DataFrame(more_context, context.schema)),
    )


def _logged(db: DuckDBPyConnection) -> Iterator[tuple[int, SubmittedReview]]:
    for seq, data in db.execute(_LOGGED).fetchall():
        with suppress(ValidationError):  # The audit reports it.
            yield seq, SubmittedReview.model_validate_json(data, extra="ignore")


def _read_back(db: DuckDBPyConnection, platform: Platform) -> Iterator[tuple[int, SubmittedReview]]:
    """Version 1 logged only the exchanges. One that is withheld is passed over, as the result says."""
    for seq, reviewer, dose, reference, key, reply, body in db.execute(_EXCHANGES, [UNACCEPTED]).fetchall():
        root = platform.lookup.licence_root if key.startswith("lookup/") else platform.licence.root
        with suppress(Unreadable, ValidationError):
            licence = read_licence(platform, root, reference, body_of(orjson.loads(reply)))
            scores = read_scores(platform.submission, orjson.loads(body or "null"))
            context = [shown.review for shown in licence.context]
            paper = str(licence.paper)
            yield (
                seq,
                SubmittedReview(reviewer=reviewer, paper=paper, dose=dose, scores=scores, context=context),
            )
