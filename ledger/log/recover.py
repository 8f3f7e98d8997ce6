"""A new ledger from the sound prefix of a damaged one. The damaged one is only read."""

import os
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...schemas.errors import InputError
from . import disk
from .format import BrokenLedger, chain, encode
from .reader import StrPath, open_ledger
from .verify import verify


class Recovery(NamedTuple):
    path: Path
    kept_events: int
    cut_lines: int
    cut_bytes: int


def recover(path: StrPath, target: StrPath | None = None) -> Recovery:
    """Copy the lines before the first bad one to `target`, and end them with a ledger.recovered event."""
    path = Path(path)
    target = Path(target or path.with_name(f"{path.stem}.recovered{path.suffix}"))
    found = verify(path)
    if found.ok:
        raise InputError(f"{path} is sound, so there is nothing to recover")
    if found.withheld:
        raise BrokenLedger(f"{found.message} A withheld copy cannot be recovered.")
    if not found.events:
        raise BrokenLedger(f"{found.message} No line comes before it, so there is nothing to keep.")
    with open_ledger(path) as file:
        digest, cut_bytes, cut_lines, block = sha256(), 0, 0, b""
        for block in _blocks(file, found.end.offset, file.seek(0, os.SEEK_END)):
            digest.update(block)
            cut_bytes += len(block)
            cut_lines += block.count(b"\n")
        cut_lines += not block.endswith(b"\n")
        data = {
            "source": os.fsencode(path.name).decode(errors="replace"),
            "first_bad_line": found.first_bad_line,
            "problem": found.problem,
            "cut_lines": cut_lines,
            "cut_bytes": cut_bytes,
            "cut_sha256": digest.hexdigest(),
        }

        def content() -> Iterator[bytes]:
            yield from _blocks(file, 0, found.end.offset)
            yield chain([encode("ledger.recovered", data, reserved=True)], found.end)[0]

        try:
            disk.publish(target, content(), mode=os.fstat(file.fileno()).st_mode & 0o666 | 0o600)
        except FileExistsError:
            raise InputError(f"{target} exists and was left as it is; name another file with -o") from None
    verify(target).require()
    return Recovery(target, found.events, cut_lines, cut_bytes)


def _blocks(file: BinaryIO, start: int, stop: int) -> Iterator[bytes]:
    file.seek(start)
    while block := file.read(min(2**20, stop - file.tell())):
        yield block
