"""Wording that messages share. What comes from users and models is made safe to print."""

import json
import re
from collections.abc import Sequence

# C0 and C1 controls, line and paragraph separators, bidirectional overrides and lone surrogates.
_UNSAFE = r"\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_SHOWN = 10


def printable(text: str, *, keep_newlines: bool = False) -> str:
    """Spell out each character that a terminal would act on."""
    pattern = f"[{_UNSAFE}]" if keep_newlines else f"[\\n{_UNSAFE}]"
    return re.sub(pattern, lambda found: found[0].encode("unicode_escape").decode(), text)


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def plural(noun: str) -> str:
    """By the regular rules of English, since a study names its own units."""
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    if noun.endswith("sis"):
        return noun[:-2] + "es"
    return noun + ("es" if re.search("(s|x|z|sh|(?<!epo)ch)$", noun) else "s")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def listed(items: Sequence[object]) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(map(str, items[:_SHOWN])) + more


def in_a_key(name: str) -> str:
    """A name as a part of a dotted key. It is quoted where TOML needs that, as in models."gpt-4.1".name."""
    return json.dumps(name, ensure_ascii=False) if "." in name or '"' in name else name


def parts_of_key(key: str) -> list[str]:
    parts = re.findall(r'("(?:[^"\\]|\\.)*+"|[^.]*+)\.', f"{key}.")
    return [json.loads(part) if part.startswith('"') else part for part in parts]


def in_markdown(text: str) -> str:
    """Text that Markdown shows as it is. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|&$~#@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
