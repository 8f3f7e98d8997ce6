"""The Merkle tree of RFC 6962, over a stream of leaves. No I/O, and memory logarithmic in the size."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import islice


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


def prove_inclusion(leaves: Iterable[bytes], index: int, size: int) -> list[bytes]:
    """The audit path of leaf `index`, counted from 0, in the tree of the first `size` leaves."""
    siblings, stream = _siblings(index, size), iter(leaves)
    spans = sorted([*siblings, range(index, index + 1)], key=lambda span: span.start)
    roots = {span: Tree(islice(stream, len(span))).root() for span in spans}
    return [roots[span] for span in siblings]


def root_from_path(data: bytes, index: int, size: int, path: Sequence[bytes]) -> bytes | None:
    """The root that an audit path leads to, or None if it cannot be a path of that leaf in that tree."""
    if not 0 <= index < size or len(path) != len(siblings := _siblings(index, size)):
        return None
    root = leaf_hash(data)
    for span, sibling in zip(siblings, path, strict=True):
        root = node_hash(sibling, root) if span.start < index else node_hash(root, sibling)
    return root


def _siblings(index: int, size: int) -> list[range]:
    """The leaves under each sibling on the way from a leaf up to the root."""
    start, stop = 0, size
    spans: list[range] = []
    while stop - start > 1:
        split = start + (1 << (stop - start - 1).bit_length() - 1)  # the largest power of two below the width
        if index < split:
            spans.append(range(split, stop))
            stop = split
        else:
            spans.append(range(start, split))
            start = split
    return spans[::-1]
