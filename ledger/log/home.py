"""Where studyledger keeps what belongs to this user on this machine, and to no ledger."""

import os
from pathlib import Path


def user_folder() -> Path:
    """$STUDYLEDGER_HOME, or else `studyledger` in $XDG_STATE_HOME or ~/.local/state. Created if missing.

    Raises OSError if it cannot be created, as when the home folder is read-only.
    """
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    folder = Path(os.environ.get("STUDYLEDGER_HOME") or Path(state, "studyledger"))
    if not folder.is_absolute():  # it would move with the working directory, where anyone's files may lie
        raise OSError(f"{folder} is not an absolute path; set STUDYLEDGER_HOME to one")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
