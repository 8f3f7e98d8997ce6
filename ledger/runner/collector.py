"""Python's garbage collector, tuned for long jobs."""

import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def collecting_rarely() -> Generator[None]:
    """At its default pace, the collector spends an eighth of a quick run on walking the SDK's classes."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], 50_000))
    try:
        yield
    finally:
        gc.set_threshold(*before)
