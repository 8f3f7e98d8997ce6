"""What installed lists say of a model: its prices and its retirement. A run goes by the plan alone."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...schemas.errors import InputError
from ...schemas.messages import Json
from ...schemas.models import DEFAULT_MODEL, Model

_VENDORS = {
    "anthropic": "anthropic",
    "openai-chat": "openai",
    "openai-responses": "openai",
    "gemini": "google",
}
_TAKES_NO_TEMPERATURE = re.compile(r"claude-(?:opus-4-[7-9]|(?:opus|sonnet)-[5-9]|haiku-5-[5-9])(?!\d)")
_MAIN = {"input_usd_per_million", "output_usd_per_million"}
_PRICES = {
    "input_usd_per_million": ("input_mtok",),
    "output_usd_per_million": ("output_mtok",),
    "cache_read_usd_per_million": ("cache_read_mtok",),
    "cache_write_usd_per_million": ("cache_write_mtok",),
    "long_cache_write_usd_per_million": ("cache_write_1h_mtok", "cache_write_12h_mtok"),
}


def listed_prices(name: str, api: str | None = None, base_url: str | None = None) -> Json | None:
    """The keys of a `Model` that genai-prices can fill in for today, or None if it does not list the model.

    With a `base_url` they are that server's prices, so a local model has none.
    """
    import genai_prices  # It reads only the data that it was installed with.

    seller: Any = {"provider_api_url": base_url} if base_url else {"provider_id": _VENDORS.get(api or "")}
    try:
        listed = genai_prices.calc_price(genai_prices.Usage(), name.removeprefix("models/"), **seller)
    except LookupError:
        return None
    rates: Json = {}
    for key, sources in _PRICES.items():
        found = (getattr(listed.model_price, source, None) for source in sources)
        if (rate := next((rate for rate in found if rate is not None), None)) is not None:
            rates[key] = rate
    if not rates.keys() >= _MAIN:
        return None
    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    return {
        **_rates_above(rates, -1),
        "long_prompts": [{"above_tokens": start, **_rates_above(rates, start)} for start in starts],
        "context_tokens": listed.model.context_window,
    }


def listed_model(name: str, api: str, base_url: str | None = None) -> Model | None:
    """The model at its listed prices, if it has any."""
    prices = listed_prices(name, api, base_url)
    return None if prices is None else Model.model_validate({"name": name, "api": api, **prices})


def check_prices(model: Model) -> None:
    """A model at another's prices would be costed wrongly, and could pass the dollar cap unnoticed."""
    own = listed_prices(model.name, model.api, model.base_url) or listed_prices(model.name)
    if not (other := _priced_like(model, own or {})):
        return
    other = "Haiku" if other == DEFAULT_MODEL else other
    if own:
        advice = "\n  ".join(
            ["Check what genai-prices lists for it, and put that in the plan:", *as_toml(own)]
        )
    else:
        advice = "Set its input_usd_per_million and output_usd_per_million, which are 0 for a local model."
    if model.prices_of:
        advice += "\nThen remove any line `prices_of`, and the prices that are left over."
    raise InputError(
        f"The plan gives {model.name} the prices of {other}, so costs and the cap would be wrong. {advice}"
    )


def _priced_like(model: Model, own: Json) -> str | None:
    """The other model whose prices this one was left with, if any."""
    stated = model.model_dump(mode="json", exclude_none=True)
    if model.prices_of == model.name:
        return None
    if model.prices_of:
        theirs = listed_prices(model.prices_of) or {}
        same = {key for key, value in theirs.items() if value and stated.get(key) == value}
        left_over = {key for key in same if own.get(key) != theirs[key]}
        # One of the two main prices can be the same by chance.
        if left_over - _MAIN or (left_over and same >= _MAIN):
            return model.prices_of
    # The first release wrote Haiku's prices into every plan, without saying whose they were.
    is_listed_otherwise = own and any(own[key] != stated[key] for key in _MAIN)
    is_other_claude = not own and model.name.startswith("claude-") and "haiku" not in model.name
    return DEFAULT_MODEL if model.prices == (1, 5) and (is_listed_otherwise or is_other_claude) else None


def warnings_about(model: Model) -> Iterator[str]:
    if model.api == "anthropic":
        from anthropic._data.deprecated_models import DEPRECATED_MODELS

        if date := DEPRECATED_MODELS.get(model.name):
            yield f"Anthropic retires {model.name} on {date}. After that, this study cannot call it."
    if model.temperature not in (None, 1) and _TAKES_NO_TEMPERATURE.match(model.name):
        yield f'{model.name} is reported to refuse a temperature. To send none, set temperature = "default".'
    listed = listed_model(model.name, model.api, model.base_url)
    if listed and any(given < rate for given, rate in zip(model.prices, listed.prices, strict=True)):
        yield (
            "genai-prices lists {} at ${:g} and ${:g} per million input and output tokens. The plan's "
            "prices are lower, and the cap goes by them."
        ).format(model.name, *listed.prices)


def _rates_above(rates: Json, tokens: int) -> dict[str, float]:
    def rate_of(rate: Any) -> float:
        reached = [tier for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
        return float(
            max(reached, key=lambda tier: tier.start).price if reached else getattr(rate, "base", rate)
        )

    return {key: rate_of(rate) for key, rate in rates.items()}


def as_toml(keys: Json) -> list[str]:
    """A line of a plan for each key that has a value."""

    def written(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False)
        return text if isinstance(value, str) else re.sub(r'"(\w+)":', r"\1 =", text)

    return [f"{key} = {written(value)}" for key, value in keys.items() if value not in (None, [])]
