"""How a unit, or a lane of a run, ends early."""

import traceback
from pathlib import Path


class Dropped(Exception):
    """Raised in a unit to end it with no data. The attrition table counts units by `cause`."""

    def __init__(self, cause: str, detail: str = "", evidence: int | None = None) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause, self.detail, self.evidence = cause, detail, evidence


class Blocked(Dropped):
    """The content filter blocked a reply (`content_filter`), or the model refused (`refusal`)."""


class Halt(BaseException):
    """This lane cannot go on now. It is no `Exception`, so that a study does not catch it by accident."""


class Skipped(BaseException):
    """A call was not started because another in its `gather` was blocked. Only `gather` sees it."""

    def __init__(self, key: str, seq: int) -> None:
        self.key, self.seq = key, seq


def explain(error: BaseException) -> str:
    """An error in a study's code, with the last line of that code which it passed through."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith(
            ("studyledger_study_", "studyledger.ledger.studies")
        ):
            place = f" ({Path(frame.f_code.co_filename).name}, line {line})"
    return f"{type(error).__name__}: {error}{place}"
