"""A model in a plan: its name, server, settings and prices."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Literal, Self, cast, get_args

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator

from .base import Address, PlanTable

Api = Literal["anthropic", "openai-chat", "openai-responses", "gemini"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Price = Annotated[float, Field(ge=0)]
Temperature = Annotated[
    Annotated[float, Field(ge=0, le=2)] | None,
    BeforeValidator(
        lambda value: None if value == "default" else value,
        json_schema_input_type=float | Literal["default"] | None,
    ),
]

Texts = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...],
    BeforeValidator(
        lambda value: (value,) if isinstance(value, str) else _as_tuple(value),
        json_schema_input_type=str | list[str],
    ),
]

DEFAULT_MODEL = "claude-haiku-4-5-20251001"
_TAKES: dict[str | None, str] = {
    "temperature": 'write a number from 0 to 2, or "default" to send none',
    "logprobs": "write true, false, or a number of alternatives from 1 to 20",
    "reasoning": f"write a number of tokens, or one of {', '.join(get_args(Effort))}",
}
_NAMES_A_KEY = re.compile(r"(?i)(?:api|access|secret)[-_]?(?:key|token)|authorization|password|^key$")
_LOOKS_LIKE_A_KEY = re.compile(r"(?:sk-|AIza|Bearer )[\w-]{16}")


class LongPrompts(PlanTable):
    """The prices of a whole call whose prompt is longer than `above_tokens`."""

    above_tokens: int = Field(ge=0)
    """A prompt with more tokens than this gets these prices."""
    input_usd_per_million: Price
    """Dollars per million input tokens of such a call."""
    output_usd_per_million: Price
    """Dollars per million output tokens of such a call."""
    cache_read_usd_per_million: Price | None = None
    """The price of its input that is read from the cache."""
    cache_write_usd_per_million: Price | None = None
    """The price of its input that is written to the cache."""
    long_cache_write_usd_per_million: Price | None = None
    """The price of its input that is cached for an hour or more."""


class Model(PlanTable):
    operational: ClassVar[tuple[str, ...]] = ("base_url", "key_env", "concurrency", "requests_per_minute")
    """The keys that an amendment may change. No request's body depends on them."""

    name: str = Field(default=DEFAULT_MODEL, min_length=1)
    """The pinned model. The audit compares it with the model that answered."""
    api: Api = "anthropic"
    """The wire format: anthropic, openai-chat (also for most local servers), openai-responses or gemini."""
    base_url: Address | None = None
    """The server's address, written as the vendor's own SDK takes it. Unset: the vendor's."""
    key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The environment variable that holds the key. Unset: the vendor gets its usual one, and others get
    none."""
    max_tokens: int = Field(default=4096, ge=1, le=1_000_000)
    """The longest reply, with any thinking that comes before it."""
    temperature: Temperature = None
    """The sampling temperature, from 0 to 2. Unset or "default": none is sent, as the newest models
    require."""
    top_p: float | None = Field(default=None, ge=0, le=1)
    """Sample only from the likeliest tokens that together have this probability."""
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    """The provider's sampling seed. It is the same for every call, so repeats of a prompt may be equal."""
    stop: Texts = ()
    """Texts at which the reply ends."""
    logprobs: bool | Annotated[int, Field(ge=1, le=20)] = False
    """true asks for the log probability of each token. A number also asks for that many alternatives."""
    reasoning: Effort | Annotated[int, Field(ge=1, strict=True)] | None = None
    """How much to think: "none", "minimal", "low", "medium", "high", "xhigh", "max", or so many tokens."""
    cache: Literal["5m", "1h"] | None = None
    """Ask Anthropic to cache prompts for "5m" or "1h". The other vendors cache by themselves."""
    stream: bool | None = None
    """Whether replies are streamed. Unset: they are if max_tokens is above 4096."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """What openai-chat calls the limit. Unset: max_completion_tokens for OpenAI's own model names."""
    api_version: str = Field(default="2023-06-01", pattern=r"^\d{4}-\d{2}-\d{2}$")
    """The anthropic-version header. Later versions refuse a temperature."""
    prices_of: str | None = DEFAULT_MODEL
    """The model that these prices were filled in for. If you change `name`, change the prices too."""
    input_usd_per_million: Price = 1.0
    """Dollars per million input tokens. Check this against the provider's prices."""
    output_usd_per_million: Price = 5.0
    """Dollars per million output tokens, thinking included."""
    cache_read_usd_per_million: Price | None = None
    """For input read from the cache. Unset: the input price, or a tenth of it for anthropic."""
    cache_write_usd_per_million: Price | None = None
    """For input written to the cache. Unset: the input price, or 1.25 times it for anthropic."""
    long_cache_write_usd_per_million: Price | None = None
    """For input cached for an hour or more. Unset: twice the input price."""
    long_prompts: tuple[LongPrompts, ...] = ()
    """Other prices for long prompts, such as [{ above_tokens = 200000, input_usd_per_million = 6,
    output_usd_per_million = 22.5 }]."""
    context_tokens: int | None = Field(default=None, ge=1)
    """The most that the model can read. It bounds the cost of a document, whose length is not known."""
    concurrency: int | None = Field(default=None, ge=1, le=1024)
    """Calls to this model in flight at once. Unset: as many as operations.concurrency."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    """The most calls to start in a minute. Unset: as many as the provider accepts."""
    extra: dict[str, Any] | None = None
    """Further fields of the request's body, sent as they are, such as { top_k = 40 }."""

    @field_validator("temperature", "logprobs", "reasoning", mode="wrap")
    @classmethod
    def _says_what_it_takes(cls, value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        """pydantic would give a separate error for each kind of value that these can be."""
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(_TAKES[info.field_name]) from None

    @field_validator("extra")
    @classmethod
    def _holds_no_key(cls, extra: dict[str, Any] | None) -> dict[str, Any] | None:
        if any(_keys_in(extra)):
            raise ValueError("this is logged, so it must hold no key. Name the key's variable in key_env")
        return extra

    @model_validator(mode="after")
    def _stated_prices_are_its_own(self) -> Self:
        given = self.model_fields_set
        if {"input_usd_per_million", "output_usd_per_million"} <= given and "prices_of" not in given:
            vars(self)["prices_of"] = None
        return self

    def __hash__(self) -> int:
        return hash((self.name, self.api, self.base_url))

    @property
    def prices(self) -> tuple[float, float]:
        return self.input_usd_per_million, self.output_usd_per_million


class RegisteredModel(Model):
    """A model whose defaults are the settings that the contagion and peer-review studies registered."""

    max_tokens: int = Field(default=256, ge=1, le=1_000_000)
    """The longest reply, with any thinking that comes before it."""
    temperature: Temperature = 0.7
    """Sent with every call. "default" sends none, which the newest models require."""


def _as_tuple(value: Any) -> Any:
    return tuple(cast("list[Any]", value)) if isinstance(value, list) else value


def _keys_in(value: Any) -> Iterator[bool]:
    if isinstance(value, dict):
        for name, inner in cast("dict[Any, Any]", value).items():
            yield isinstance(inner, str) and bool(_NAMES_A_KEY.search(str(name)))
            yield from _keys_in(inner)
    elif isinstance(value, list | tuple):
        for inner in cast("list[Any]", value):
            yield from _keys_in(inner)
    elif isinstance(value, str):
        yield bool(_LOOKS_LIKE_A_KEY.match(value))
