"""Writing the peer-review study's plan file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....schemas.peer_review.plan import PeerReviewPlan
from ...log.reader import StrPath
from ...study.plans import write_plan

_HEADING = """\
The peer-review field study, with its registered values.
Before a real run, fill in own_agents, reciprocal_authors and the rubric, and adapt [platform] to the \
service. Once the plan is registered, only operational values can change."""


def init_peer_review(path: StrPath, model: Mapping[str, Any] | None = None) -> None:
    """Write a commented plan. An existing file is never overwritten."""
    write_plan(Path(path), PeerReviewPlan.model_validate({"model": model or {}}), _HEADING)
