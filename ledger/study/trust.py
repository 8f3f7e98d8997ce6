"""Which versions of a study this user has run from their own files, on this machine.

`--study FILE` trusts that file alone. An earlier version in the ledger is executed only if it is known here.
"""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import orjson

from ..log.home import user_folder
from .code import StudyCode
from .files import fingerprints


def remember(code: StudyCode | None) -> None:
    if code and code.files and not code.from_ledger:
        with suppress(OSError):
            _marker(fingerprints(code.files)).touch()


def is_known(files: Mapping[str, str]) -> bool:
    with suppress(OSError):
        return _marker(files).exists()
    return False


def _marker(files: Mapping[str, str]) -> Path:
    (folder := user_folder() / "own-studies").mkdir(exist_ok=True)
    return folder / sha256(orjson.dumps(files, option=orjson.OPT_SORT_KEYS)).hexdigest()
