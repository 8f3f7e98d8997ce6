"""What the parts of a plan are made of."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def split_address(address: str) -> SplitResult:
    """Raises ValueError, without quoting an address that may hold a key, unless a request can go there."""
    with suppress(ValueError):
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise ValueError("an address starts with http:// or https:// and names a host, with any port as a number")


def _plain_address(address: str) -> str:
    parts = split_address(address)
    if "@" in parts.netloc or parts.query:
        raise ValueError("an address holds no user, password or query, because the plan is logged")
    return address


EXACT = ConfigDict(
    extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
)

Address = Annotated[str, AfterValidator(_plain_address)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """A table of a plan file. Unknown keys are mistakes."""

    model_config = EXACT
