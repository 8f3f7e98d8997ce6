"""Writing the peer-review study's plan file."""

from os import PathLike
from pathlib import Path

from ....schemas.peer_review import PeerReviewPlan
from ...run.plans import write_plan

_HEADING = """\
The peer-review field study, with its registered values.
Before a real run, fill in own_agents, reciprocal_authors and the rubric, and adapt [platform] to the \
service. Once the plan is registered, only [operations], the platform's address and the names of its key \
variables can change."""


def init_peer_review(path: str | PathLike[str]) -> None:
    """Write a commented plan. An existing file is never overwritten."""
    write_plan(Path(path), PeerReviewPlan(), _HEADING)
