"""What the parts of a plan are made of."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, cast
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo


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


def _from_a_file(value: Any, info: ValidationInfo) -> Any:
    """Only a plan file has a folder, so a plan that is read from a ledger opens no file."""
    name = cast("dict[str, Any]", value).get("file") if isinstance(value, dict) else None
    if not (isinstance(name, str) and len(cast("Any", value)) == 1 and info.context):
        return cast("Any", value)
    path = Path(info.context["folder"], name)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT + 1)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8") from None
    if len(text) > MAX_TEXT:
        raise ValueError(f"{path} has more than {MAX_TEXT:,} characters, the limit for a text in a plan")
    return text


MAX_TEXT = 1_000_000

EXACT = ConfigDict(
    extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
)

Address = Annotated[str, AfterValidator(_plain_address)]
Text = Annotated[str, BeforeValidator(_from_a_file)]
"""A plan file may give { file = "prompt.txt" } in its place. The text itself is registered."""
Share = Annotated[float, Field(ge=0, le=1)]


class PlanTable(BaseModel):
    """A table of a plan file. Unknown keys are mistakes."""

    model_config = EXACT
