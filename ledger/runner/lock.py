"""One runner for each ledger, under whatever name. Other processes can still append to it and read it.

The runner locks one byte of the ledger itself, far beyond its end. On macOS and NFS that lock would collide
with the flock of every append. There it locks two side files instead: one in the user's folder, named after
the ledger's identity, and one beside the ledger, which other users and other hosts see too.
"""

import os
import struct
import sys
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from ...schemas.errors import InputError
from ..log import disk
from ..log.format import LINE_LIMIT
from ..log.home import user_folder
from ..log.reader import open_ledger
from ..log.stubs import require_original

_RUNNER_BYTE = 2**62
_NEVER_LOCKED_BYTE = 2**61
_FLOCK = struct.Struct("hhqqi4x")  # Linux's struct flock: type, whence, start, length, pid


@contextmanager
def sole_runner(ledger: Path) -> Generator[None]:
    """The ledger must have been created: a writer replaces an empty file, and its lock with it."""
    disk.require_posix()
    require_original(ledger)
    with ExitStack() as stack:
        try:
            if _can_lock_itself(ledger):
                stack.enter_context(_locked_itself(ledger))
            else:
                for file in _side_files(ledger):
                    stack.enter_context(disk.exclusive(file))
        except (disk.LockHeld, BlockingIOError):
            raise InputError(
                f"Another process is running {ledger}. Wait for it, or end it with Ctrl-C."
            ) from None
        except OSError as error:
            raise InputError(f"{ledger} cannot be locked for a run: {error}.") from None
        yield


def is_running(ledger: Path) -> bool:
    with suppress(OSError, ImportError), open_ledger(ledger) as file:
        if sys.platform == "linux" and _start_of_lock_over(file.fileno(), _RUNNER_BYTE) == _RUNNER_BYTE:
            return True
    with suppress(OSError):
        return any(disk.is_held(file) for file in _side_files(ledger))
    return False


def _can_lock_itself(ledger: Path) -> bool:
    """Whether a lock on one byte leaves flock alone on the ledger's file system."""
    if sys.platform != "linux":
        return False
    with (
        open_ledger(ledger) as holder,
        open_ledger(ledger) as asker,
        disk.shared(holder.fileno(), ledger),
        suppress(OSError),
    ):
        return _start_of_lock_over(asker.fileno(), _NEVER_LOCKED_BYTE) is None
    return False


@contextmanager
def _locked_itself(ledger: Path) -> Generator[None]:
    import fcntl

    if disk.is_held(_beside(ledger)):  # by a runner that could not lock the ledger itself
        raise BlockingIOError
    with open(ledger, "r+b", buffering=0) as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, _RUNNER_BYTE, 1, 0))
        try:
            yield
        finally:  # closing would not release it while a forked child lives
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_UNLCK, os.SEEK_SET, _RUNNER_BYTE, 1, 0))


def _start_of_lock_over(fd: int, byte: int) -> int | None:
    import fcntl

    found = fcntl.fcntl(fd, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0))
    kind, _, start, _, _ = _FLOCK.unpack(found)
    return None if kind == fcntl.F_UNLCK else start


def _side_files(ledger: Path) -> Generator[Path]:
    yield _beside(ledger)
    with open_ledger(ledger) as file:  # the device's number would differ from mount to mount
        first_line, inode = file.readline(LINE_LIMIT), os.fstat(file.fileno()).st_ino
    yield user_folder() / f"{sha256(first_line).hexdigest()[:32]}-{inode}.run.lock"


def _beside(ledger: Path) -> Path:
    real = ledger.resolve()
    return real.with_name(f".{real.name}.run.lock")
