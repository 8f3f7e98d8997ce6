"""The registered analysis of the peer-review study, from its tables."""

from duckdb import DuckDBPyConnection

from ...replay.frames import frame
from ...schemas.peer_review.plan import PeerReviewPlan
from . import describe, load
from .findings import find
from .institution import sweep
from .primary import detectable, exclusions, sensitivity
from .result import PeerReviewResult


def analyse(db: DuckDBPyConnection, plan: PeerReviewPlan) -> PeerReviewResult:
    settings = plan.analysis
    table, context = frame(db, load.SCORES), frame(db, load.CONTEXT)
    scores = load.read_scores(table)
    ratings = load.read_ratings(frame(db, load.RATINGS), table, context, settings.top_slice)
    found, rows = find(scores, ratings, settings), scores.randomised().registered()
    return PeerReviewResult(
        **dict(found),
        sensitivity=sensitivity(scores, settings),
        detectable=detectable(found.primary, rows, rows.y(), settings),
        detectable_size_corrected=detectable(
            found.size_corrected, rows, rows.z(settings.noise_ratio), settings
        ),
        exclusions=exclusions(scores),
        arms=describe.arms(scores, settings),
        sizes=describe.sizes(db),
        balance=describe.balance(scores, table, context, settings),
        s5_sweep=sweep(scores, found.s5, settings),
        licences=describe.licences(db),
        conflicts=describe.conflicts(db),
        settings=settings,
    )
