"""Notice an edit anywhere in a part of a ledger that was verified earlier, without verifying it again.

This finds accidents and hand edits. It does not stop a forger, who could as well forge the database: analyses
and audits verify every line.
"""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BLOCK_BYTES = 16 << 20


def pieces(path: Path, start: int, end: int) -> Iterator[bytes]:
    """The bytes from `start` to `end`, or to the file's end if that comes first."""
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while piece := file.read(min(end - file.tell(), 1 << 18)):
            yield piece


def checksums(path: Path, size: int, *, known: list[int], known_size: int) -> list[int]:
    """A CRC-32 for each block of the first `size` bytes, of which `known` covers the first `known_size`."""

    def checksum(block: int) -> int:
        crc = known[block] if block < len(known) else 0
        for piece in pieces(path, max(block * BLOCK_BYTES, known_size), min((block + 1) * BLOCK_BYTES, size)):
            crc = zlib.crc32(piece, crc)
        return crc

    whole = known_size // BLOCK_BYTES
    with ThreadPoolExecutor() as threads:
        return known[:whole] + list(threads.map(checksum, range(whole, -(-size // BLOCK_BYTES))))
