"""Watching over a live run: its own thread and event loop, and every way in which it is told to end."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from threading import Thread, current_thread, main_thread
from typing import Any

from ..steps.lanes import run_lanes
from .journal import Journal, Pause
from .progress import Progress


def supervise(
    run: Coroutine[Any, Any, Pause | None], journal: Journal, progress: Progress | None = None
) -> Pause | None:
    """Execute a run to its end. The thread lets this work inside a notebook's running loop too."""
    runner, done = asyncio.Runner(loop_factory=asyncio.new_event_loop), Future[Pause | None]()
    loop, presses, ending = runner.get_loop(), 0, False

    def execute() -> None:
        try:
            done.set_result(
                run_lanes(runner, run, lambda: journal.halt("interrupt", "the study asked to exit"))
            )
        except BaseException as error:
            done.set_exception(error)

    def cancel_all() -> None:
        for task in asyncio.all_tasks():
            task.cancel()

    def interrupt(number: int | None) -> None:
        """Only a second Ctrl-C leaves the replies. A terminal that closes may send its signal twice."""
        nonlocal presses, ending
        presses, ending = presses + (number == signal.SIGINT), True
        with suppress(RuntimeError):  # The loop may just have closed.
            loop.call_soon_threadsafe(journal.halt, "interrupt", "it was interrupted")
            if presses > 1:
                loop.call_soon_threadsafe(cancel_all)

    with _on_signals(interrupt):
        Thread(target=execute, daemon=True).start()
        while not done.done():
            wait([done], timeout=0.25)
            try:
                if progress:
                    progress.show(final=done.done(), interrupted=ending)
            except (Exception, SystemExit, KeyboardInterrupt) as error:
                progress = None
                interrupt(None)
                if isinstance(error, OSError):  # The terminal or the pipe is closed.
                    _discard_notices()
    if presses and isinstance(done.exception(), asyncio.CancelledError):
        return Pause("interrupt", "it was interrupted twice")
    return done.result()


def _discard_notices() -> None:
    with suppress(OSError, ValueError):
        try:
            print(file=sys.stderr, flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


@contextmanager
def _on_signals(handle: Callable[[int], None]) -> Generator[None]:
    """A signal that is ignored, as under nohup, stays ignored."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {
        number: signal.signal(number, lambda received, _: handle(received))
        for number in (numbers if current_thread() is main_thread() else ())
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
