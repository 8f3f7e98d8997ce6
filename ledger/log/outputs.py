"""No output replaces a ledger. Whoever writes a file that the user named asks here first."""

import os
from codecs import BOM_UTF8

from ...schemas.errors import InputError
from .format import link
from .reader import StrPath, without_end

_SAMPLE_BYTES = 2**18


def spare_ledgers(*paths: StrPath) -> None:
    """Raise InputError if writing or deleting one of these files would destroy a ledger."""
    for path in paths:
        if is_ledger(path):
            raise InputError(f"{path} is a ledger, and a ledger is never replaced. Choose another name.")


def is_ledger(path: StrPath) -> bool:
    """Whether a line near the file's start is laid out as an event. So a damaged ledger counts too."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        lines = file.read(_SAMPLE_BYTES).removeprefix(BOM_UTF8).split(b"\n")
    return any(link(without_end(line)) for line in lines)
