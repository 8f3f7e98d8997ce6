"""How a study's calls are made: caps, concurrency, retries and batches. An amendment may change these."""

from pydantic import Field

from .base import Address, PlanTable


class Operations(PlanTable):
    max_calls: int | None = Field(default=None, ge=0)
    """Cap on model attempts over all resumes, not counting free failures. Unset: 1.5 times those planned."""
    max_usd: float | None = Field(default=None, ge=0)
    """Cap on dollars over all resumes. Unset: the worst-case cost and half as much again."""
    concurrency: int = Field(default=16, ge=1, le=1024)
    """The most calls in flight at once. A run keeps to a provider's rate limit by itself."""
    batch: bool = False
    """Use the batch APIs of Anthropic and OpenAI, which cost half and can take a day for each round."""
    retries: int = Field(default=24, ge=0, le=100)
    """Further attempts in an outage before the run stops. With the default waits, they span 34 minutes."""
    backoff_seconds: float = Field(default=0.5, ge=0)
    """The first wait before a retry. It doubles each time."""
    max_backoff_seconds: float = Field(default=120.0, ge=0)
    """The longest wait before a retry, unless the provider asks for a longer one."""
    timeout_seconds: float = Field(default=120.0, gt=0)
    """How long one attempt may take, or how long a streamed reply may stay silent."""
    base_url: Address | None = None
    """A server that speaks the Messages API. Unset: ANTHROPIC_BASE_URL, or else Anthropic."""
    timestamp_url: Address | None = None
    """An RFC 3161 authority, which dates the registration, the run and its end. Unset: none is contacted."""
    timestamp_minutes: float = Field(default=10.0, gt=0, le=100_000)
    """How often that authority stamps the ledger during a run."""
