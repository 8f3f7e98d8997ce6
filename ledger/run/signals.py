"""How a unit, or a lane of a run, ends early."""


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
