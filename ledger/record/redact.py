"""Finding the keys in a request that somebody else's code built."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote_plus

from ..models.key_shapes import VENDORS_KEY
from ..models.keys import keys_in_address
from ..models.received import REMOVED

_SUSPECT_NAME = re.compile(r"key|token|secret|pass|auth|credential|cookie|sig|session", re.IGNORECASE)
_ORDINARY_WORD = re.compile(
    r"idempotency-key|keyword|tokenizer|passage|author(?!i[sz])|(?:de|as)sign(?!ature)|signal|significan|sigma",
    re.IGNORECASE,
)
_PLAIN_VALUE = re.compile(r".{0,15}|.* .*", re.DOTALL)
_BASE_OF_A_PATH = re.compile(r".*(?=/v\d\w*/)")
_VENDORS_KEY = re.compile(
    rf"(?:\b|(?<=\\[nrt]))(?:sk-(?=[\w-]{{0,200}}[A-Z])[\w-]{{32,}}|{VENDORS_KEY})", re.ASCII
)
"""Another server's key that begins with `sk-` counts too, if it has a capital letter."""

_FIELD = rb'("(?:%b)"\s*:\s*")((?:[^"\\]|\\.)++)'
# A prompt is data and stays as it is, but for the one credential that an API takes in a model call's body.
_IN_A_MESSAGE = re.compile(_FIELD % b"authorization_token|[Aa]uthorization")
_IN_ANY_BODY = re.compile(
    _FIELD % rb"(?:api|secret|private)[_-]?key|(?:access|refresh|auth|authorization|id|session)[_-]?token"
    rb'|(?:client[_-]?)?secret|password|assertion|token(?="\s*:\s*"[^"\s]{20})',
    re.IGNORECASE,
)


@lru_cache
def _is_suspect(name: str) -> bool:
    return bool(_SUSPECT_NAME.search(_ORDINARY_WORD.sub(" ", name)))


def keys_in_headers(headers: Iterable[tuple[str, str]]) -> set[str]:
    """The last word of each header that may hold a credential, as of `Bearer <key>`."""
    return {word for name, value in headers if _is_suspect(name) for word in value.split()[-1:]}


def keys_in_path(path: str) -> set[str]:
    """What looks like a key before the API's version, where a gateway's base URL may hold its key."""
    base = _BASE_OF_A_PATH.match(path)
    return set(keys_in_address(base[0])) if base else set()


def keys_by_shape(text: str) -> set[str]:
    """What has the shape of a key of the three vendors."""
    return set(_VENDORS_KEY.findall(text)) if "sk-" in text or "AIza" in text else set()


def clean_query(query: str) -> tuple[str, set[str]]:
    """A query less each value that has a suspect name or is one long word, and the keys found in it."""
    kept: list[str] = []
    keys: set[str] = set()
    for pair in query.split("&"):
        name, equals, value = pair.partition("=")
        if suspect := bool(equals and _is_suspect(unquote_plus(name))):
            keys |= {value, unquote_plus(value)}
        if suspect or not _PLAIN_VALUE.fullmatch(unquote_plus(value if equals else name)):
            pair = f"{name}={REMOVED}" if equals else REMOVED
        kept.append(pair)
    return "&".join(kept), keys


def clean_body(body: bytes, *, message: bool = False) -> tuple[bytes, set[str]]:
    """JSON less the text of each field that is named like a credential, and that text."""
    fields = _IN_A_MESSAGE if message else _IN_ANY_BODY
    keys = {found[2].decode(errors="replace") for found in fields.finditer(body)}
    return fields.sub(rb"\1" + REMOVED.encode(), body) if keys else body, keys
