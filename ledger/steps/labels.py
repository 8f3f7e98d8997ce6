"""The fields that end the data of a stored step."""

import secrets
from typing import Any

from ...schemas.events import SALT, UNIT


def labelled(data: dict[str, Any], unit: str | None = None) -> dict[str, Any]:
    """The data of a step as it is stored. With the salt, a guess at withheld text cannot be confirmed."""
    salt = secrets.token_urlsafe(16)
    return {**data, SALT: salt} if unit is None else {**data, UNIT: unit, SALT: salt}
