"""Small ledgers, and a disk that fails on request and knows which bytes a power cut would spare."""

import errno
import hashlib
import os
from pathlib import Path

import orjson

from studyledger.ledger import Ledger, verify
from studyledger.ledger.log import disk
from studyledger.ledger.log.recover import recover

LONG = os.environ.get("STUDYLEDGER_LONG") == "1"


def make(path, count=3):
    """A ledger of line 1 and `count` notes."""
    with Ledger(path) as ledger:
        ledger.append_many(("note", {"n": n, "text": "é\u2028"}, f"note/{n}") for n in range(count))
    return path


def notes(path):
    """The number of each note, read without the product's reader."""
    events = [orjson.loads(line) for line in Path(path).read_text("utf-8-sig").split("\n") if line.strip()]
    return [event["data"]["n"] for event in events if event["type"] == "note"]


def rehash(content):
    """What a forger does after an edit: make every prev and hash right again."""
    prev, lines = b"0" * 64, []
    for line in content.split(b"\n")[:-1]:
        hashed = line[:-149] + b',"prev":"%b"' % prev
        prev = hashlib.sha256(hashed).hexdigest().encode()
        lines.append(hashed + b',"hash":"%b"}\n' % prev)
    return b"".join(lines)


def reopen(path):
    """Open a ledger as the fault model promises that one can: at worst after one recover."""
    if not path.exists() or not path.stat().st_size or (found := verify(path)).ok or found.torn_bytes:
        return Ledger(path)
    return Ledger(recover(path).path)


class Crash(BaseException):
    """The process dies at this call, and makes no other."""


class FaultyDisk:
    """Stands in for `os` inside the disk module. Real files hold what the page cache would.

    `fault` is "full", "io", "short" or "crash". It strikes call number `at`, and every later one if
    `persistent`. Syncs are only recorded, which also makes the sweeps quick.
    """

    def __init__(self, monkeypatch, folder, fault=None, at=0, *, persistent=False, syncs=True):
        self.folder, self.syncs = folder, syncs
        self.arm(fault, at, persistent=persistent)
        self.durable = {path.stat().st_ino: path.read_bytes() for path in folder.iterdir()}
        self.names = {path.name: path.stat().st_ino for path in folder.iterdir()}
        self.dirty, self.lost = {}, {}
        monkeypatch.setattr(disk, "os", self)
        monkeypatch.setattr(disk, "FULL_SYNC", None)

    def __getattr__(self, name):
        return getattr(os, name)

    def arm(self, fault=None, at=0, *, persistent=False):
        self.fault, self.at, self.persistent = fault, at, persistent or fault == "crash"
        self.calls = []

    @property
    def struck(self):
        return 0 < self.at <= len(self.calls)

    def _strikes(self, call):
        self.calls.append(call)
        return self.struck and (self.persistent or len(self.calls) == self.at)

    def _fail(self):
        code = errno.EIO if self.fault == "io" else errno.ENOSPC
        raise Crash if self.fault == "crash" else OSError(code, os.strerror(code))

    def _call(self, call):
        if self._strikes(call) and self.fault != "short":
            self._fail()

    def open(self, path, flags, mode=0o777):
        fd = os.open(path, flags, mode)
        if flags & os.O_EXCL:  # a new file can reuse the inode of a deleted one
            for table in (self.durable, self.dirty, self.lost):
                table.pop(os.fstat(fd).st_ino, None)
        return fd

    def pwrite(self, fd, data, offset):
        strikes = self._strikes("write")
        if strikes:
            first = len(self.calls) == self.at
            data = data[: (len(data) + 1) // 2] if first or self.fault == "short" else b""
        done, inode = os.pwrite(fd, data, offset), os.fstat(fd).st_ino
        self.dirty.setdefault(inode, set()).update(range(offset, offset + done))
        if strikes and self.fault != "short":
            self._fail()
        return done

    def ftruncate(self, fd, size):
        self._call("truncate")
        os.ftruncate(fd, size)

    def fdatasync(self, fd):
        inode = os.fstat(fd).st_ino
        dirty = self.dirty.pop(inode, set())
        try:
            self._call("sync")
        except OSError:  # as on Linux: the pages count as clean, and no later sync writes them
            self.lost.setdefault(inode, set()).update(dirty)
            raise
        except Crash:
            self.dirty[inode] = dirty
            raise
        if self.syncs:
            [path, *_] = [path for path in self.folder.iterdir() if path.stat().st_ino == inode]
            content, old = bytearray(path.read_bytes()), self.durable.get(inode, b"")
            self.lost[inode] = self.lost.get(inode, set()) - dirty
            for offset in self.lost[inode]:
                if offset < len(content):
                    content[offset] = old[offset] if offset < len(old) else 0
            self.durable[inode] = bytes(content)

    def fsync(self, fd):
        self._call("sync directory")
        self.names = {path.name: path.stat().st_ino for path in self.folder.iterdir()}

    def link(self, source, target):
        self._call("link")
        os.link(source, target)

    def replace(self, source, target):
        self._call("rename")
        os.replace(source, target)

    def cut_power(self, mode, random):
        """Unsynced names vanish. Unsynced bytes are dropped, zeroed, garbled, or kept in patches."""
        cached = {path.stat().st_ino: path.read_bytes() for path in self.folder.iterdir()}
        for path in list(self.folder.iterdir()):
            path.unlink()
        for name, inode in self.names.items():
            if inode in cached:
                after = _after_power_cut(self.durable.get(inode, b""), cached[inode], mode, random)
                (self.folder / name).write_bytes(after)
        self.durable = {path.stat().st_ino: path.read_bytes() for path in self.folder.iterdir()}
        self.names = {path.name: path.stat().st_ino for path in self.folder.iterdir()}
        self.dirty, self.lost = {}, {}


POWER_MODES = ("dropped", "zeroed", "garbled", "patchy")


def _after_power_cut(durable, cached, mode, random):
    if mode == "dropped":
        return durable
    safe = len(os.path.commonprefix([durable, cached]))  # noqa: RUF071
    rest = cached[safe:]
    if mode == "patchy":
        blocks = [rest[i : i + 64] for i in range(0, len(rest), 64)]
        return cached[:safe] + b"".join(random.choice([block, bytes(len(block))]) for block in blocks)
    return cached[:safe] + (bytes(len(rest)) if mode == "zeroed" else random.randbytes(len(rest)))
