"""Text from users and models, made safe to print."""

import re

# C0 and C1 controls, line and paragraph separators, bidirectional overrides and lone surrogates.
_UNSAFE = r"\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"


def printable(text: str, *, keep_newlines: bool = False) -> str:
    """Spell out each character that a terminal would act on."""
    pattern = f"[{_UNSAFE}]" if keep_newlines else f"[\\n{_UNSAFE}]"
    return re.sub(pattern, lambda found: found[0].encode("unicode_escape").decode(), text)
