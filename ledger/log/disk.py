"""Every write, sync, lock and rename of the log. Each function says what is durable when it returns."""

import errno
import os
import stat
import time
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from pathlib import Path

from ...schemas.errors import InputError

try:
    import fcntl
except ImportError:  # on Windows, where ledgers can be read but not written
    fcntl = None

FULL_SYNC: int | None = getattr(fcntl, "F_FULLFSYNC", None)  # on macOS, fsync stops at the drive's cache
_NO_SUCH_SYNC = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)
_SHARED, _EXCLUSIVE, _AT_ONCE, _UNLOCK = 1, 2, 4, 8  # flock's, on every system that has it


class LockHeld(InputError):
    """Another process holds the lock."""


class NoLocks(InputError):
    """The system or the file system has none."""


def require_posix() -> None:
    if fcntl is None:
        raise NoLocks(
            "This needs the file locks and syncs of Linux or macOS. On Windows, use WSL; verify, audit, sql, "
            "analyse and report work without it."
        )


def write(fd: int, data: bytes, offset: int) -> None:
    """Write all of `data`, also across short writes. Not synced."""
    done = os.pwrite(fd, data, offset) if data else 0
    while done < len(data):
        done += os.pwrite(fd, memoryview(data)[done:], offset + done)


def truncate(fd: int, size: int) -> None:
    """Not synced."""
    os.ftruncate(fd, size)


def sync(fd: int) -> None:
    """Make the file's bytes and size durable. Never call it again after a failure: it may falsely succeed."""
    if not (fcntl and FULL_SYNC):
        return os.fdatasync(fd)
    try:
        fcntl.fcntl(fd, FULL_SYNC)
    except OSError as error:
        if error.errno not in _NO_SUCH_SYNC:
            raise
        os.fsync(fd)  # the most that such a volume, a network share for one, can do


def sync_name(path: Path) -> None:
    """Make the file's entry in its directory durable."""
    fd = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in _NO_SUCH_SYNC:
            raise
    finally:
        os.close(fd)


def publish(path: Path, chunks: Iterable[bytes], *, mode: int = 0o666) -> None:
    """Create a file whole or not at all; bytes and name are durable on return.

    Raises FileExistsError unless the name is free or belongs to an empty file.
    """
    require_posix()
    _require_vacant(path)
    draft = path.with_name(f".studyledger-{os.urandom(8).hex()}.tmp")
    try:
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        size = 0
        for chunk in chunks:
            write(fd, chunk, size)
            size += len(chunk)
        sync(fd)
        try:
            os.link(draft, path)
        except OSError:  # the name is taken, or the file system has no hard links
            _replace_empty(draft, path, mode)
    finally:
        os.close(fd)
        with suppress(OSError):
            os.unlink(draft)
    sync_name(path)


def create(path: Path, chunks: Iterable[bytes]) -> None:
    """publish(), for a name that the user chose. Not even an empty file is replaced."""
    if not path.exists():
        with suppress(FileExistsError):
            return publish(path, chunks)
    raise InputError(f"{path} exists already. Choose another name, or remove it.")


def _require_vacant(path: Path) -> None:
    with suppress(FileNotFoundError):
        found = os.lstat(path)
        if found.st_size or not stat.S_ISREG(found.st_mode):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))


def _replace_empty(draft: Path, path: Path, mode: int) -> None:
    fd = os.open(path, os.O_RDWR | os.O_CREAT, mode)
    try:
        lock(fd, path)  # of those who found the same empty file, only the first still finds it empty
        _require_vacant(path)
        with suppress(OSError):
            os.chmod(draft, os.fstat(fd).st_mode & mode)
        os.replace(draft, path)
    finally:
        os.close(fd)


def lock(fd: int, path: Path, how: int = _EXCLUSIVE) -> None:
    """Wait for the file's lock. With _AT_ONCE, raise BlockingIOError instead of waiting."""
    if fcntl is None:
        return require_posix()
    try:
        fcntl.flock(fd, how)
    except BlockingIOError:
        raise
    except OSError as error:
        raise NoLocks(
            f"{path}: the file system refuses locks ({error.strerror}), and without them two writers "
            "could fork the chain. Keep the ledger on a local disk."
        ) from None


def unlock(fd: int) -> None:
    if fcntl:
        fcntl.flock(fd, _UNLOCK)


@contextmanager
def shared(fd: int, path: Path) -> Generator[None]:
    """Wait for the append that is under way, and keep the next one out."""
    lock(fd, path, _SHARED)
    try:
        yield
    finally:
        unlock(fd)


def _try_lock(fd: int, path: Path, how: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            lock(fd, path, how | _AT_ONCE)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.001)


@contextmanager
def between_appends(fd: int, path: Path, *, seconds: float = 0.5) -> Generator[bool]:
    """Keep writers out for a moment. Yields False if one of them stayed at work for `seconds`."""
    try:
        quiet = _try_lock(fd, path, _SHARED, seconds)
    except NoLocks:  # where there are no locks there are no writers
        quiet = True
    try:
        yield quiet
    finally:
        with suppress(OSError):
            unlock(fd)


@contextmanager
def exclusive(path: Path) -> Generator[None]:
    """Hold the lock of the side file `path`, which exists meanwhile. Raises LockHeld if it is held."""
    require_posix()
    while True:
        with open(path, "ab") as file:
            if not _try_lock(file.fileno(), path, _EXCLUSIVE, 0.1):  # long enough to outlast an is_held()
                raise LockHeld(f"{path} is locked by another process; wait for it to end")
            if not os.fstat(file.fileno()).st_nlink:  # its last holder removed it while we waited
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    os.unlink(path)
                unlock(file.fileno())  # closing would not release it while a forked child lives
            return


def is_held(path: Path) -> bool:
    """Whether someone is inside exclusive(path)."""
    try:
        with open(path, "rb") as file, between_appends(file.fileno(), path, seconds=0) as free:
            return not free
    except FileNotFoundError:
        return False
