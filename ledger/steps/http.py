"""A study's requests to other HTTP services, and which of them may be sent again."""

from dataclasses import dataclass
from typing import Any

from ..log.format import Event

OPTIONAL_ATTEMPTS = 3
"""Part of the stored format, not of the plan: the audit must know where a look-up was given up."""


@dataclass(frozen=True)
class Service:
    base_url: str | None
    """Under `--sandbox`, the sandbox's address takes its place."""
    key_env: str | None = None
    """The environment variable that holds the key."""
    header: str = "Authorization"
    template: str = "Bearer {key}"
    retry_statuses: tuple[int, ...] = (429,)
    """Statuses that mean: nothing was done, try again."""
    stop_statuses: tuple[int, ...] = (401,)
    """Statuses that mean: nothing was done, and nothing will be until the operator acts."""


@dataclass(frozen=True)
class HttpCall:
    service: Service
    method: str
    path: str
    body: Any
    optional: bool

    @property
    def intent(self) -> dict[str, Any]:
        """The fields of `http.requested` that the study decides."""
        return {"method": self.method, "path": self.path, "request": self.body}

    def settles(self, outcome: Event) -> bool:
        """Whether this outcome ends the step. A request that may have had an effect is never sent again."""
        status, unserved = (
            outcome.data.get("status"),
            (*self.service.retry_statuses, *self.service.stop_statuses),
        )
        if status in unserved or not outcome.data.get("sent", True):
            return False
        if self.method != "GET" or (status is not None and status < 500):
            return True
        return (
            self.optional
            and outcome.type != "http.interrupted"
            and outcome.data["attempt"] >= OPTIONAL_ATTEMPTS
        )


@dataclass(frozen=True)
class Exchange:
    status: int | None
    """None if no reply came and the request may have arrived."""
    json: Any
    """The body, or None if it is not JSON."""
    seq: int
