"""A model in a plan: its name, settings and prices."""

from pydantic import Field

from .base import Section
from .errors import InputError


class Model(Section):
    name: str = Field(default="claude-haiku-4-5-20251001", min_length=1)
    """The pinned model. The audit compares it with the model that answered."""
    temperature: float | None = Field(default=0.7, ge=0, le=2)
    """Sent with every call."""
    max_tokens: int = Field(default=256, ge=1, le=1_000_000)
    """The longest reply."""
    api_version: str = Field(default="2023-06-01", pattern=r"^\d{4}-\d{2}-\d{2}$")
    """The anthropic-version header. Later versions refuse a temperature."""
    input_usd_per_million: float = Field(default=1.0, ge=0)
    """Dollars per million input tokens. Check this against the provider's prices."""
    output_usd_per_million: float = Field(default=5.0, ge=0)
    """Dollars per million output tokens."""

    @property
    def prices(self) -> tuple[float, float]:
        return self.input_usd_per_million, self.output_usd_per_million

    def check_prices(self) -> None:
        """A dearer model at the default's prices would pass the dollar cap unnoticed."""
        if self.name.startswith("claude-") and "haiku" not in self.name and self.prices == (1, 5):
            raise InputError(
                f"The plan gives {self.name} the prices of Haiku, so costs and the cap would be wrong. "
                "Set its input_usd_per_million and output_usd_per_million."
            )
