"""The options by which `init` is told a plan's model."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from .terminal import notice

_APIS = ("anthropic", "openai-chat", "openai-responses", "gemini")


def model_option(command: Callable[..., None]) -> Callable[..., None]:
    """Passes one parameter `model`: the keys of `[model]` that differ from the study's defaults."""

    @click.option(
        "--model", "name", metavar="NAME", help="The model. Its prices are filled in if they are known."
    )
    @click.option("--api", type=click.Choice(_APIS), help="Its wire format, if its name does not tell.")
    @click.option("--base-url", metavar="URL", help="Its server, if that is not the vendor's.")
    @wraps(command)
    def with_model(name: str | None, api: str | None, base_url: str | None, **others: Any) -> None:
        if name is None and (api or base_url):
            raise click.UsageError("--api and --base-url need --model NAME.")
        command(model={} if name is None else _keys(name, api, base_url), **others)

    return with_model


def _keys(name: str, api: str | None, base_url: str | None) -> dict[str, Any]:
    from pydantic import ValidationError

    from ...schemas.catalog import first_mistake
    from ...schemas.errors import InputError
    from ...schemas.models import Model
    from ..models.listing import listed_prices
    from ..models.received import is_loopback

    by_name = {"claude": "anthropic", "gemini": "gemini"}.get(name.removeprefix("models/").partition("-")[0])
    keys: dict[str, Any] = {"name": name, "api": api or by_name or "openai-chat", "base_url": base_url}
    try:
        Model.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"The model is not valid: {first_mistake(error)}.") from None
    if prices := listed_prices(name, keys["api"], base_url):
        return {**keys, "prices_of": name, **prices}
    if base_url and is_loopback(base_url):
        notice(f"{name} is on this machine, so its prices are 0. Change them if that server passes calls on.")
        return {**keys, "prices_of": None, "input_usd_per_million": 0, "output_usd_per_million": 0}
    notice(f"The prices of {name} are not known. Put them in the plan before a real run.")
    return keys
