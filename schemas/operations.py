"""How a study's calls are made: caps, concurrency, retries and batches. An amendment may change these."""

from pydantic import Field

from .base import Address, Section


class Operations(Section):
    max_calls: int | None = Field(default=None, ge=0)
    """Cap on model attempts over all resumes. Unset: the planned calls and half as many again."""
    max_usd: float | None = Field(default=None, ge=0)
    """Cap on dollars over all resumes. Unset: the worst-case cost and half as much again."""
    concurrency: int = Field(default=16, ge=1, le=1024)
    """Calls in flight at once."""
    retries: int = Field(default=5, ge=0, le=100)
    """Further attempts after a transient fault, before the run stops."""
    backoff_seconds: float = Field(default=0.5, ge=0)
    """The first wait before a retry. It doubles each time."""
    max_backoff_seconds: float = Field(default=30.0, ge=0)
    """The longest wait before a retry, whatever retry-after asks for."""
    timeout_seconds: float = Field(default=120.0, gt=0)
    """How long one attempt may take."""
    base_url: Address | None = None
    """A server that speaks the Messages API. Unset: ANTHROPIC_BASE_URL, or else Anthropic."""
