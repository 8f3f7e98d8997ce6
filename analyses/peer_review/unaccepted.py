"""The reviews that were written but not accepted, read again from the logged exchanges with the platform."""

import statistics
from collections.abc import Iterator
from typing import Any

import orjson
import polars as pl
from duckdb import DuckDBPyConnection
from pydantic import ValidationError

from ...ledger.models.received import body_of
from ...ledger.studies.peer_review.wire import Licence, Unreadable, read_licence, read_scores
from ...schemas.peer_review.events import DIMENSIONS, Scores
from ...schemas.peer_review.platform import Platform

UNACCEPTED = ("submission_conflict", "submission_refused", "submission_failed", "submission_unknown")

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
    for place, licence, given in _read(db, platform):
        for dimension in DIMENSIONS:
            cell = {"seq": place["seq"], "dimension": dimension}
            shown = [
                cell | {"slot": slot, "rank": each.review.rank, "score": score}
                for slot, each in enumerate(licence.context, start=1)
                if (score := getattr(each.review.scores, dimension)) is not None
            ]
            values: list[Any] = [row["score"] for row in shown]
            summary: dict[str, Any] = {
                "context_n": len(values),
                "context_mean": statistics.fmean(values) if values else None,
                "context_sd": statistics.stdev(values) if values[1:] else None,
            }
            more_scores.append(place | cell | {"score": getattr(given, dimension)} | summary)
            more_context += shown
    return (
        scores.vstack(pl.DataFrame(more_scores, scores.schema)),
        context.vstack(pl.DataFrame(more_context, context.schema)),
    )


def _read(db: DuckDBPyConnection, platform: Platform) -> Iterator[tuple[dict[str, Any], Licence, Scores]]:
    """An exchange that cannot be read, as when its text is withheld, is passed over. The result says so."""
    for seq, reviewer, dose, reference, key, reply, body in db.execute(_EXCHANGES, [UNACCEPTED]).fetchall():
        root = platform.lookup.licence_root if key.startswith("lookup/") else platform.licence.root
        try:
            licence = read_licence(platform, root, reference, body_of(orjson.loads(reply)))
            given = read_scores(platform.submission, orjson.loads(body or "null"))
        except (Unreadable, ValidationError):
            continue
        yield {"seq": seq, "reviewer": reviewer, "paper": str(licence.paper), "dose": dose}, licence, given
