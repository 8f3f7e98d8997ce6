"""The Merkle tree of RFC 6962, over a stream of leaves. No I/O, and memory logarithmic in the size."""

from collections.abc import Iterable
from hashlib import sha256


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\0" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Tree:
    """A growing tree, kept as the roots of its largest complete subtrees: one for each 1 bit of its size."""

    def __init__(self, leaves: Iterable[bytes] = ()) -> None:
        self.size = 0
        self._peaks: list[bytes] = []
        self.extend(leaves)

    def extend(self, leaves: Iterable[bytes]) -> None:
        for data in leaves:
            peak, carry = leaf_hash(data), self.size
            while carry & 1:
                peak, carry = node_hash(self._peaks.pop(), peak), carry >> 1
            self._peaks.append(peak)
            self.size += 1

    def root(self) -> bytes:
        if not self._peaks:
            return sha256().digest()
        root = self._peaks[-1]
        for peak in reversed(self._peaks[:-1]):
            root = node_hash(peak, root)
        return root
