"""Refusing a model's settings before anything is registered, since they can never change afterwards."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, cast

from ...schemas.errors import InputError
from ...schemas.messages import Json
from ...schemas.models import Model
from ...schemas.plan import Plan
from .formats import wire_format
from .formats.wire import Ask
from .loose import as_object


def check_models(plan: Plan, simulated: bool) -> list[str]:
    """Raise `InputError` if a model cannot be called as the plan states it. Returns warnings."""
    # A field of type Model does not store the further settings of a default that is of a subclass.
    for default in Plan.called_models(type(plan).model_construct()):
        _check_subclass(default)
    models = list(dict.fromkeys(plan.called_models()))
    for model in models:
        check_settings(model)
        with_extra(wire_format(model.api).request(model, Ask([])), model)
    if simulated:
        return []
    from .listing import check_prices, warnings_about

    for model in models:
        check_prices(model)
    return list(dict.fromkeys(f"Warning: {warning}" for model in models for warning in warnings_about(model)))


@lru_cache
def check_settings(model: Model) -> None:
    _check_subclass(model)
    wire = wire_format(model.api)
    reserved = {_unspelled(name) for name in wire.reserved}
    taken = [name for name in _names(model.extra or {}) if _unspelled(name) in reserved]
    objections = [
        *wire.objections(model),
        *(f"`extra` may not hold `{name}`, which is for the plan's own keys to decide" for name in taken),
    ]
    if objections:
        raise InputError(
            f"{model.name} cannot be called through the api {model.api}: {'; '.join(objections)}."
        )


def with_extra(request: Json, model: Model) -> Json:
    """The body with the model's further fields. They may add to a table, and never replace a value."""
    if not model.extra:
        return request

    def merged(sent: Json, extra: Json, prefix: str) -> Json:
        result = dict(sent)
        for name, value in extra.items():
            same = next((own for own in sent if _unspelled(own) == _unspelled(name)), None)
            if same is None:
                result[name] = value
            elif isinstance(value, dict) and isinstance(sent[same], dict):
                result[same] = merged(sent[same], cast("Json", value), f"{prefix}{name}.")
            else:
                raise InputError(
                    f"The `extra` of {model.name} would replace `{prefix}{name}`. Remove it there."
                )
        return result

    return merged(request, model.extra, "")


def _check_subclass(model: Model) -> None:
    if further := [name for name in type(model).model_fields if name not in Model.model_fields]:
        raise InputError(
            f"{type(model).__name__} adds the setting `{further[0]}`, which would be registered but never "
            f"sent. To send it, use extra={{{further[0]!r}: …}}. Otherwise make it a field of the plan."
        )


def _names(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in table.items():
        yield prefix + name
        yield from _names(as_object(value), f"{prefix}{name}.")


def _unspelled(name: str) -> str:
    """Gemini takes each field in two spellings, as in topP and top_p."""
    return name.replace("_", "").lower()
