"""Names from users and ledgers, as text inside SQL."""

from collections.abc import Callable
from itertools import chain, count


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """An expression for any text, also one that holds a zero byte."""
    return " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in text.split("\0"))


def free_name(name: str, taken: set[str], fold: Callable[[str], str] = str.lower) -> str:
    """`name`, or else `name_1` and so on. `taken` holds the folded names that are in use, and gains this."""
    spellings = chain([name], (f"{name}_{number}" for number in count(1)))
    free = next(spelling for spelling in spellings if fold(spelling) not in taken)
    taken.add(fold(free))
    return free
