"""The keys that must never reach a ledger."""

import os
import re

from ...schemas.plan import Plan
from .received import LONG_KEY

_NAMED_LIKE_A_KEY = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)$")


def known_keys(plan: Plan | None = None) -> dict[str, str]:
    """Each key in the environment, with its variable. A short value is taken for a dummy, and left out."""
    named = plan.key_variables() if plan else ()
    return {
        value.strip(): name
        for name, value in os.environ.items()
        if (name in named or _NAMED_LIKE_A_KEY.search(name)) and len(value.strip()) >= LONG_KEY
    }
