"""The inclusion proofs of RFC 6962, over a stream of leaves. No I/O."""

from collections.abc import Iterable, Sequence
from itertools import islice

from ..log.tree import Tree, leaf_hash, node_hash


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
