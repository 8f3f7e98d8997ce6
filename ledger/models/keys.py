"""The keys that must never reach a ledger, and where they are found."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import orjson

from ...schemas.errors import InputError
from ...schemas.plan import Plan
from .received import LONG_KEY, REMOVED, plain_address

_NAMED_LIKE_A_KEY = re.compile(r"(?i)(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD)(?:_?\d+)?$")
_HEADER_NAMED_LIKE_A_KEY = re.compile(r"(?i)key|token|secret|auth|cookie")
_LOOKS_LIKE_A_KEY = re.compile(
    r"^(?:sk|pk|gsk|hf|xai)[-_]|^AIza|(?i:key|token|secret)|(?=[A-Za-z]*\d)[A-Za-z\d]{20}|[\da-f]{8}(?:-[\da-f]{4}){4}"
)
_LONG_SEGMENT = 16
"""A part of a path that is this long could be a key."""


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(
            f"The environment variable {variable} is not set. Set it to the key, or use --sandbox."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The environment variable {variable} holds characters that no key has.")
    return key


def known_keys(plan: Plan | None = None, variables: Iterable[str] = ()) -> dict[str, str]:
    """Each key in the environment, with its variable. A value that could be an ordinary word is left out."""
    named = set[str | None](variables)
    if plan:
        named.update(plan.key_variables(), (model.key_env for model in plan.called_models()))
    found: dict[str, str] = {}
    for name, value in sorted(os.environ.items()):
        if name in named or (_NAMED_LIKE_A_KEY.search(name) and not os.path.exists(value)):
            candidates = [value.strip()]
        elif name.endswith("_CUSTOM_HEADERS"):
            candidates = _keys_in_headers(value)
        else:
            candidates = keys_in_address(value) if name.endswith("_BASE_URL") else ()
        for key in candidates:
            if len(key) >= LONG_KEY or (len(key) >= 12 and re.search(r"\d", key) and not key.isdigit()):
                found.setdefault(key, name)
    return found


def key_in(value: object, keys: Mapping[str, str]) -> str | None:
    """The variable of the first of these keys that a JSON value holds."""
    encoded = orjson.dumps(value) if keys else b""
    return next((variable for key, variable in keys.items() if orjson.dumps(key)[1:-1] in encoded), None)


def keys_in_address(address: str) -> list[str]:
    """The parts of an address that are, or look like, a key."""
    return [part for part in possible_keys(address) if _LOOKS_LIKE_A_KEY.search(part)]


def possible_keys(address: str) -> list[str]:
    """The password in an address, and each part of its path or query that is long enough to be a key."""
    with suppress(ValueError):
        url = urlsplit(address)
        parts = [part for part in re.split(r"[/&=]", f"{url.path}/{url.query}") if len(part) >= _LONG_SEGMENT]
        return list(dict.fromkeys(filter(None, [*parts, *map(unquote, parts), url.password])))
    return []


def address_without(address: str, keys: list[str]) -> str:
    """An address as it may be printed and logged."""
    url = urlsplit(plain_address(address))
    path = url.path
    for key in sorted(keys, key=len, reverse=True):
        path = path.replace(key, REMOVED)
    return f"{url.scheme}://{url.netloc}{path}"


def _keys_in_headers(lines: str) -> Iterator[str]:
    for line in lines.splitlines():
        name, _, value = line.partition(":")
        for word in value.split()[-1:]:
            if _HEADER_NAMED_LIKE_A_KEY.search(name) or _LOOKS_LIKE_A_KEY.search(word):
                yield word
