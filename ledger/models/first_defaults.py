"""A ledger of the first release is resumed with the model defaults of that release."""

from collections.abc import Mapping
from typing import Any, cast

from ...schemas.models import Model, RegisteredModel
from .loose import as_object

_THEN = {name: RegisteredModel.model_fields[name].default for name in ("max_tokens", "temperature")}


def with_first_defaults(given: Any, registered: Any) -> Any:
    """The values of a plan, with each default of today's that stands where one of then was registered."""
    if isinstance(given, list) and isinstance(registered, list):
        values, old = cast("list[Any]", given), dict(enumerate(cast("list[Any]", registered)))
        return [with_first_defaults(value, old.get(index)) for index, value in enumerate(values)]
    if not isinstance(given, dict):
        return cast("Any", given)
    then: Mapping[str, Any] = as_object(registered)
    table = {name: with_first_defaults(value, then.get(name)) for name, value in as_object(given).items()}
    if "prices_of" in table and "api_version" in then and "prices_of" not in then:
        table["prices_of"] = None
        for name, default in _THEN.items():
            if (table[name], then[name]) == (Model.model_fields[name].default, default):
                table[name] = default
    return table
