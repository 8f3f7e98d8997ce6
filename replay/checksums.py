"""Notice an edit anywhere in a part of a ledger that was verified earlier, without verifying it again.

This finds accidents and hand edits. It does not stop a forger, who could as well forge the database: analyses
and audits verify every line.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from xxhash import xxh3_64

BLOCK_BYTES = 16 << 20


def pieces(path: Path, start: int, end: int) -> Iterator[bytes]:
    """The bytes from `start` to `end`, or to the file's end if that comes first."""
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while piece := file.read(min(end - file.tell(), 1 << 18)):
            yield piece


def checksums(path: Path, size: int, *, known: Sequence[str] = ()) -> list[str]:
    """One for each block of the first `size` bytes. `known` are those of a shorter part."""

    def checksum(start: int) -> str:
        digest = xxh3_64()
        for piece in pieces(path, start, min(start + BLOCK_BYTES, size)):
            digest.update(piece)
        return digest.hexdigest()

    whole = known[:-1]
    with ThreadPoolExecutor() as threads:
        return [*whole, *threads.map(checksum, range(len(whole) * BLOCK_BYTES, size, BLOCK_BYTES))]
