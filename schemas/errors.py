"""The errors that studyledger raises on purpose. Each carries the exit status of the command line."""


class StudyLedgerError(Exception):
    """The root error. Its message names the file, the line or key, the cause and the next step."""

    status = 2


class InputError(StudyLedgerError):
    """A wrong call or a wrong input."""


class CheckFailed(StudyLedgerError):
    """A ledger, checkpoint or proof is not what it claims to be."""

    status = 1


class RunStopped(StudyLedgerError):
    """A run stopped early and can be resumed."""

    status = 3
