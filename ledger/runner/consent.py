"""A key goes only to an address that the user has named or confirmed, for a ledger may be anyone's."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, cast

from ...schemas.errors import InputError, RunStopped
from ...schemas.plan import Plan
from ..models.endpoints import Endpoint, endpoint_of
from ..models.keys import keys_in_address, known_keys
from ..steps.texts import strings_in

_ADDRESS = re.compile(r"https?://[^\s\"'<>\\]+")


class NotAllowed(InputError):
    """A key would go to an address that only the ledger names, and there is nobody to ask."""


class Consent:
    """`doubtful` are the only addresses to ask about. With None, all are that the user does not name."""

    def __init__(
        self,
        doubtful: Collection[str] | None = (),
        say: Callable[[str], None] = lambda text: None,
        ask: Callable[[str], bool] | None = None,
    ) -> None:
        self._doubtful, self._say, self._ask = doubtful, say, ask
        self._own_addresses, self._own_words = addresses_in(list(os.environ.values())), set[str]()
        self._allowed: set[Endpoint] = set()

    def trust(self, given: Any) -> None:
        """Take note of the addresses and variables in what the user gave, such as a plan or a study."""
        self._own_addresses |= addresses_in(given)
        self._own_words.update(word for text in strings_in(given) for word in re.findall(r"\w+", text))

    def require(self, endpoints: Iterable[Endpoint]) -> None:
        """Say where calls go and with which keys. Raises unless the user named or confirms each address."""
        new = [each for each in dict.fromkeys(endpoints) if each not in self._allowed]
        for address, keys in _by_address(new):
            self._say(f"Calls go to {address} with {keys}.")
        doubted = [f"{keys} to {address}" for address, keys in _by_address(filter(self._doubts, new))]
        if doubted:
            what = f"Only the ledger says to send {', and '.join(doubted)}."
            if self._ask is None:
                raise NotAllowed(
                    f"{what} No key was sent there. If that is what you want, add --yes "
                    "(in Python, yes=True), or give a plan that names the address with --plan."
                )
            if not self._ask(f"{what} Do you allow that?"):
                raise RunStopped("No key was sent there. To use another address, amend the plan.")
        self._allowed.update(new)

    def _doubts(self, endpoint: Endpoint) -> bool:
        if endpoint.key_variable is None or endpoint.usual:
            return False
        is_own = endpoint.address in self._own_addresses
        if self._doubtful is not None:
            return endpoint.address in self._doubtful and not is_own
        return not (is_own and endpoint.key_variable in self._own_words)


def addresses_in(value: Any) -> set[str]:
    """Each text in a JSON value, which may be an address in any spelling, and each address inside one."""
    texts = [text for text in strings_in(value) if "://" in text]
    return {address.rstrip("/") for text in texts for address in (text, *_ADDRESS.findall(text))}


def planned_endpoints(plan: Plan) -> list[Endpoint]:
    """Those of the models, and those of services as far as the plan shows them."""
    models = [endpoint_of(model, plan.operations) for model in plan.called_models()]
    tables = _tables_with_addresses(plan.model_dump(mode="json", exclude={"operations"}))
    services = [table["base_url"].rstrip("/") for _, table in tables if "api" not in table]
    return models + [Endpoint(address, name) for address in services for name in plan.key_variables()]


def refuse_keys_in_addresses(plan: Plan, registered: dict[str, Any]) -> None:
    """A plan is logged whole. An address that the ledger holds already can do no more harm."""
    logged = {table["base_url"] for _, table in _tables_with_addresses(registered)}
    for place, table in _tables_with_addresses(plan.model_dump(mode="json")):
        address = table["base_url"]
        if address not in logged and (
            keys_in_address(address) or any(key in address for key in known_keys(plan))
        ):
            raise InputError(
                f"The path of {place}base_url seems to hold a key, and the plan is logged. "
                "Leave it out, and give the address "
                "in ANTHROPIC_BASE_URL, OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL."
            )


def _tables_with_addresses(value: Any, place: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(value, list):
        value = dict(enumerate(cast("list[Any]", value)))
    if isinstance(value, dict):
        table = cast("dict[str, Any]", value)
        if isinstance(table.get("base_url"), str):
            yield place, table
        for name, inner in table.items():
            yield from _tables_with_addresses(inner, f"{place}{name}.")


def _by_address(endpoints: Iterable[Endpoint]) -> Iterator[tuple[str, str]]:
    variables: dict[str, dict[str, None]] = {}
    for endpoint in endpoints:
        names = variables.setdefault(endpoint.shown, {})
        names.update({endpoint.key_variable: None} if endpoint.key_variable else {})
    for address, names in variables.items():
        yield address, f"the key{'s' * (len(names) > 1)} in {', '.join(names)}" if names else "no key"
