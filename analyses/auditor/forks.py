"""Doing part of an audit in a forked copy of this process. The audit never depends on that copy."""

import gc
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from typing import NoReturn, TypeVar

T = TypeVar("T")

FEWEST_EVENTS = 5000
"""For a shorter ledger, a fork saves nothing."""
MOST_CORES = 8
"""Each fork comes to hold its own copy of the index of steps."""


def cores_for(events: int) -> int:
    """It is 1 where a fork is not safe: on other systems than Linux, and among threads, as in a notebook."""
    if events < FEWEST_EVENTS or sys.platform != "linux" or threading.active_count() > 1:
        return 1
    return min(len(os.sched_getaffinity(0)), MOST_CORES)


@contextmanager
def forked(job: Callable[[], T]) -> Generator[Callable[[], T | None]]:
    """Start `job`. The function that this gives waits for its result, which is None if it failed."""
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        child = None
        # Python warns of the idle threads of NumPy and DuckDB, which hold no lock that a job needs.
        with suppress(OSError), warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child == 0:
            pipe.close()
            _work(job, writing)
        os.close(writing)

        def result() -> T | None:
            with suppress(EOFError, pickle.UnpicklingError):
                return pickle.load(pipe)

        try:
            yield result
        finally:
            if child:
                with suppress(ProcessLookupError, ChildProcessError):  # If the caller ignores SIGCHLD.
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)


def end_unless_called_again(seconds: int) -> None:
    """For a job that runs a study's code, whose libraries may wait for threads that a fork does not have."""
    signal.alarm(seconds)


def _work(job: Callable[[], object], writing: int) -> NoReturn:
    try:
        gc.freeze()  # Walking the inherited objects would copy their memory.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        with open(writing, "wb") as pipe:
            pickle.dump(job(), pipe)
    finally:
        os._exit(0)
