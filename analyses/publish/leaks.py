"""Searching a finished package for keys, for withheld text, and for what looks personal or secret."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...ledger.models.key_shapes import OTHER_KEY, PEM_START, SIGNING_KEY_START, VENDORS_KEY
from ...schemas.errors import InputError
from .contents import texts_in
from .passages import Finder, is_distinctive

_KEYS = re.compile(
    rf"(?<![\w/+-])(?:{VENDORS_KEY}|{OTHER_KEY})"
    rf"|{SIGNING_KEY_START}\S+\+[0-9a-f]{{8}}\+[\w+/]{{44}}|{PEM_START}\s+[\w+/]{{40}}"
)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}\b")
_SECRET = re.compile(
    r"\b(?:sk-[\w-]{16,}|AKIA[A-Z0-9]{16}\b|xox[abprs]-[\w-]{10,}"
    r"|eyJ[\w-]{10,}\.eyJ[\w-]{10,}|Bearer [\w.-]{16,})"
    r"|(?i:password|passwd|secret|api[_-]?key|access[_-]?token)[\"']? ?[:=] ?[\"']?[^\s\"']{8,}"
    r"|://[^\s/:@]{1,64}:[^\s/@]{1,200}@"
)


def search(folder: Path, ledger: str, keys: Mapping[str, str], withheld: Iterable[str]) -> list[str]:
    """Raise InputError on finding a key or withheld text. Returns what else the publisher should look at.

    `keys` gives each known key's variable. Nothing returned or raised repeats a key or a secret.
    """
    finder, first_seen = Finder(withheld), dict[str, str]()
    files = [folder / ledger, *sorted(set(filter(Path.is_file, folder.rglob("*"))) - {folder / ledger})]
    for file in files:
        seen: set[int] = set()
        for place, text in texts_in(file, is_ledger=file == files[0]):
            if hash(text) in seen:
                continue
            seen.add(hash(text))
            where = f"{file.relative_to(folder).as_posix()}{place}"
            _refuse_keys(text, where, keys)
            for passage in sorted(finder.found_in([text])):
                if is_distinctive(passage):
                    raise InputError(
                        f"Nothing was published, because withheld text would remain in {where}: {passage!r}. "
                        "Names of units and steps, the plan, the code and the reasons given can "
                        "never be withheld."
                    )
                if file == files[0]:
                    first_seen.setdefault(f"the word {passage!r}, which is also in withheld text", where)
            for address in _EMAIL.findall(text) if "@" in text else ():
                first_seen.setdefault(f"the email address {address}", where)
            if secret := _SECRET.search(text):
                first_seen.setdefault(f"what may be a secret, which starts with {secret[0][:6]!r}", where)
    return [f"{where} holds {what}" for what, where in first_seen.items()]


def _refuse_keys(text: str, where: str, keys: Mapping[str, str]) -> None:
    known = next((f"the key in ${variable}" for key, variable in keys.items() if key in text), None)
    if what := known or (_KEYS.search(text) and "a text that has the form of a key"):
        raise InputError(
            f"Nothing was published, because {where} holds {what}. Revoke that key. "
            "If it is in a unit's item, prompt or reply, --withhold UNIT leaves it out."
        )
