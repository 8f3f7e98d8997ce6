"""The events of the contagion study."""

from ..base import Share
from ..events import EventData


class AgentTurn(EventData):
    task_id: str
    generation: int
    agent: int


class ExposureDrawn(AgentTurn):
    """Whose answers an agent is shown. The key is `exposure/<task_id>/<generation>/<agent>`."""

    type = "exposure.drawn"
    shown: list[int]
    """Agents of the previous generation, in the order shown."""


class AnswerRecorded(AgentTurn):
    """What was read from an agent's reply. The key is `answer/<task_id>/<generation>/<agent>`."""

    type = "answer.recorded"
    answer: str | None
    """Null for an abstention: a reply with no readable answer."""
    confidence: Share | None
    """The stated confidence. Null if none could be read."""
    normal: str | None
    """The answer in normal form, by the plan's rule of matching."""
    claim_key: str | None
    """A hash of the normal form."""
