"""The part of a plan that every study shares. Field descriptions become the comments of a plan file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, cast
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from .errors import InputError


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


MAX_QUESTIONS = 100_000
EXACT = ConfigDict(
    extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
)

Address = Annotated[str, AfterValidator(_plain_address)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """A table of a plan file. Unknown keys are mistakes."""

    model_config = EXACT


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


class Battery(Section):
    file: str
    """The frozen questions, relative to this plan."""
    n: int = Field(ge=1, le=MAX_QUESTIONS)
    """How many questions it holds."""
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    """The fingerprint of their content, checked before any spending."""


class Sandbox(Section):
    seed: int = 0
    """Seeds the stand-in's replies and faults."""
    accuracy: Share = 0.6
    """How often, on average, the stand-in knows an answer."""
    conformity: Share = 0.5
    """How often it adopts an answer that it is shown."""
    latency_ms: float = Field(default=0, ge=0)
    """Added to each reply."""
    fault_rate: Share = 0
    """The share of attempts that get a 429, 500 or 529."""
    block: tuple[str, ...] = ()
    """Task ids, or pieces of prompt text, that its content filter blocks."""
    refuse: tuple[str, ...] = ()
    """Task ids, or pieces of prompt text, that it refuses."""


class Size(Section):
    """How much work a plan asks for."""

    units: int = Field(ge=0)
    calls: int = Field(ge=0)
    unit: str = "unit"
    """What the study calls one unit, in the singular: question, licence, trial."""
    prompt_tokens: int = Field(default=2000, ge=0)
    """The longest prompt expected, for the worst-case cost."""


class Plan(Section):
    """The base of every study's plan."""

    operational: ClassVar[tuple[str, ...]] = (
        "operations",
        "battery.file",
        "sandbox.latency_ms",
        "sandbox.fault_rate",
    )
    """The keys, or whole tables, that an amendment may change."""
    may_fix_seed: ClassVar[bool] = True
    """False if only a sandbox run may set `seed`."""

    study: str = ""
    """The study that this plan is for."""
    seed: int | None = None
    """Seeds every draw. Unset: taken from the operating system at registration."""
    model: Model = Field(default_factory=Model.model_construct)
    battery: Battery | None = None
    operations: Operations = Field(default_factory=Operations.model_construct)
    """The values that `run --amend` may change."""
    sandbox: Sandbox = Field(default_factory=Sandbox.model_construct)
    """The simulated services of `run --sandbox`."""

    def size(self) -> Size:
        """How many units and model calls the study needs when nothing goes wrong."""
        raise NotImplementedError

    def models(self) -> tuple[Model, ...]:
        """Every model that the study may call: each `Model` in the plan, also in a list or table."""
        return tuple(_models_in(self))

    def key_variables(self) -> Sequence[str]:
        """The environment variables, besides ANTHROPIC_API_KEY, that a real run needs."""
        return ()

    def check_ready(self, simulated: bool) -> None:
        """Raise `InputError` if a run cannot start on this plan."""


def _models_in(value: Any) -> Iterator[Model]:
    if isinstance(value, Model):
        yield value
    elif isinstance(value, BaseModel | dict):
        yield from _models_in(list(dict(cast("Any", value)).values()))
    elif isinstance(value, list | tuple):
        for item in cast("Sequence[Any]", value):
            yield from _models_in(item)


Source = Literal["run", "import"]
