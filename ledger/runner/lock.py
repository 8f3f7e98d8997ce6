"""One runner for each ledger. Other processes can still append to it and read it."""

from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...schemas.errors import InputError
from ..log.disk import Busy, exclusive, is_held


@contextmanager
def sole_runner(ledger: Path) -> Generator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive(_lock_file(ledger)))
        except Busy:
            raise InputError(
                f"Another process is running {ledger}. Wait for it, or end it with Ctrl-C."
            ) from None
        except OSError as error:
            raise InputError(f"{ledger} cannot be run in its folder: {error.strerror}.") from None
        yield


def is_running(ledger: Path) -> bool:
    return is_held(_lock_file(ledger))


def _lock_file(ledger: Path) -> Path:
    real = ledger.resolve()
    return real.with_name(f".{real.name}.run.lock")
