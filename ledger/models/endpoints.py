"""Where a model's calls go, and whose key goes with them."""

import os
from dataclasses import dataclass

from ...schemas.base import split_address
from ...schemas.errors import InputError
from ...schemas.models import Model
from ...schemas.operations import Operations
from .formats import wire_format
from .keys import address_without, keys_in_address, known_keys, possible_keys


@dataclass(frozen=True)
class Endpoint:
    address: str
    """With no slash at its end. It may hold a key, if it comes from the environment."""
    key_variable: str | None
    in_plan: bool = True
    """Whether the address is written in the plan, and so is in the ledger anyway."""
    usual: bool = False
    """Whether the vendor's own SDK would send this key to this address."""

    @property
    def hidden_parts(self) -> list[str]:
        """The parts of the address that could be a key."""
        return keys_in_address(self.address) if self.in_plan else possible_keys(self.address)

    @property
    def shown(self) -> str:
        """The address as it is printed and logged."""
        return address_without(self.address, [*self.hidden_parts, *known_keys()])


def endpoint_of(model: Model, operations: Operations) -> Endpoint:
    """A vendor's usual key goes only to the vendor, or to the address in the vendor's own variable.

    `operations.base_url` stands for Anthropic's variable. Any other gets the key in `key_env`, or none.
    """
    wire = wire_format(model.api)
    of_the_user = os.environ.get(wire.address_variable, "").strip().rstrip("/")
    in_operations = operations.base_url if model.api == "anthropic" else None
    planned = model.base_url or in_operations
    address = (planned or of_the_user or wire.address).rstrip("/")
    try:
        split_address(address)
    except ValueError as error:
        raise InputError(f"{wire.address_variable} is not valid: {error}.") from None
    at_home = address in (of_the_user, wire.address.rstrip("/"))
    variable = model.key_env
    if variable is None and (at_home or address == (in_operations or "").rstrip("/")):
        variable = next(filter(os.environ.get, wire.key_variables), wire.key_variables[0])
    return Endpoint(address, variable, planned is not None, at_home and variable in wire.key_variables)
