"""The draw of the line format, which depends on no library's generator."""

from collections.abc import Sequence
from hashlib import sha256
from typing import TypeVar

T = TypeVar("T")


def draw(seed: str, key: str, candidates: Sequence[T], k: int) -> list[T]:
    """Rank position i by the SHA-256 of `<seed>/<key>/<i>`, and take the k smallest in that order."""
    ranked = sorted(range(len(candidates)), key=lambda i: sha256(f"{seed}/{key}/{i}".encode()).digest())
    return [candidates[i] for i in ranked[:k]]
