"""The registered analysis of the peer-review study, from its tables."""

from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from ...ledger.studies.peer_review.registration import departures
from ...replay.frames import frame
from ...schemas.peer_review.plan import PeerReviewPlan
from ..results import Figure, Section, ran_to_its_end
from . import describe, load, wording
from .attrition import Attrition, attrition
from .findings import find, without_verdicts
from .institution import sweep
from .primary import detectable, exclusions, sensitivity
from .result import ResultNumbers
from .sections import sections
from .unaccepted import with_unaccepted


class PeerReviewResult(ResultNumbers):
    def headline(self) -> str:
        return wording.headline(self)

    def sections(self) -> Sequence[Section]:
        return sections(self)

    def figures(self) -> Sequence[Figure]:
        from .figures import figures  # Matplotlib is slow to import.

        return figures(self)


def analyse(db: DuckDBPyConnection, plan: PeerReviewPlan) -> PeerReviewResult:
    settings, complete = plan.analysis, ran_to_its_end(db)
    table, context = frame(db, load.SCORES), frame(db, load.CONTEXT)
    scores = load.read_scores(table, context, settings.top_slice)
    ratings = load.read_ratings(frame(db, load.RATINGS), table, context, settings.top_slice)
    found, rows = find(scores, ratings, settings), scores.randomised().registered()
    licences, imported = describe.licences(db), describe.imported(db)
    if imported:
        losses = Attrition(reason="an observation file holds only the reviews that were accepted")
    else:
        written = load.read_scores(*with_unaccepted(db, plan.platform, table, context), settings.top_slice)
        losses = attrition(licences, scores, written, settings)
    return PeerReviewResult(
        **dict(found if complete else without_verdicts(found)),
        ran_to_its_end=complete,
        departures=tuple(departures(plan)),
        reviewers=len(set(rows.reviewer)),
        sensitivity=sensitivity(scores, settings),
        detectable=detectable(found.primary, rows, rows.y(), settings),
        detectable_size_corrected=detectable(
            found.size_corrected, rows, rows.z(settings.noise_ratio), settings
        ),
        exclusions=exclusions(scores),
        attrition=losses,
        arms=describe.arms(scores, settings),
        sizes=describe.sizes(db),
        balance=describe.balance(scores, table, context, settings),
        s5_sweep=sweep(scores, found.s5, settings),
        licences=licences,
        conflicts=describe.conflicts(db),
        conflict_replies=describe.conflict_replies(db),
        reciprocal_authors_listed=len(plan.reciprocal_authors),
        settings=settings,
    )
