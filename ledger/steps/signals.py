"""How a unit, or a lane of a run, ends early."""

import os
import traceback
from pathlib import Path

from ..models.keys import known_keys
from ..models.received import without_keys

EXITS = (SystemExit, KeyboardInterrupt)
_PYTHON = (os.path.dirname(os.__file__), "<frozen", "<string>")


class Dropped(Exception):
    """Raised in a unit to end it with no data. The attrition table counts units by `cause`."""

    def __init__(self, cause: str, detail: str = "", evidence: int | None = None) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause, self.detail, self.evidence = cause, detail, evidence


class Blocked(Dropped):
    """The content filter blocked a reply (`content_filter`), or the model refused (`refusal`)."""


class Interrupted(Dropped):
    """The process died during `run.once`, so the work may or may not have been done."""


class Halt(BaseException):
    """This lane cannot go on now. It is no `Exception`, so that a study does not catch it by accident."""


class Skipped(BaseException):
    """A call was not started because another in its `gather` was blocked. Only `gather` sees it."""

    def __init__(self, key: str, seq: int) -> None:
        self.key, self.seq = key, seq


def place_in_a_study(error: BaseException) -> str:
    """The last line of a study's code that an error passed through, if there is one."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        installed = module.startswith("studyledger.") or "-packages" in file or file.startswith(_PYTHON)
        if not installed or module.startswith("studyledger.ledger.studies."):
            place = f"{Path(file).name}, line {line}"
    return place


def explain(error: BaseException) -> str:
    """An error in a study's code, with its place and without any key that it quotes."""
    text = without_keys(f"{type(error).__name__}: {error}", known_keys())
    if place := place_in_a_study(error):
        text += f" ({place})"
    if isinstance(error, FileNotFoundError):
        text += (
            ". A study reads only its registered files, by paths from its own folder. Put it beside the "
            "study's file. If Python does not open it itself, or the rehearsal did not reach it, declare it: "
            'Study(…, files=["data/*.csv"])'
        )
    return text
