"""Watching over a live run: its own thread and event loop, and Ctrl-C."""

import asyncio
import signal
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from threading import Thread, current_thread, main_thread

from ..study.definition import Study
from .live import LiveRun, Pause
from .progress import Progress


def supervise(run: LiveRun, study: Study, progress: Progress | None = None) -> Pause | None:
    """Execute a run to its end. The thread lets this work inside a notebook's running loop too."""
    runner, done = asyncio.Runner(loop_factory=asyncio.new_event_loop), Future[Pause | None]()
    loop, interrupts = runner.get_loop(), 0

    def execute() -> None:
        try:
            with runner:
                pause = runner.run(run.execute(study))
            done.set_result(pause)
        except BaseException as error:
            done.set_exception(error)

    def cancel_all() -> None:
        for task in asyncio.all_tasks():
            task.cancel()

    def interrupt() -> None:
        nonlocal interrupts
        interrupts += 1
        with suppress(RuntimeError):  # The loop may just have closed.
            loop.call_soon_threadsafe(run.halt, "interrupt", "it was interrupted")
            if interrupts > 1:
                loop.call_soon_threadsafe(cancel_all)

    with _on_ctrl_c(interrupt):
        Thread(target=execute, daemon=True).start()
        while not done.done():
            wait([done], timeout=0.25)
            if progress:
                progress.show(final=done.done(), interrupted=interrupts > 0)
    if interrupts and isinstance(done.exception(), asyncio.CancelledError):
        return Pause("interrupt", "it was interrupted twice")
    return done.result()


@contextmanager
def _on_ctrl_c(handle: Callable[[], None]) -> Generator[None]:
    if current_thread() is not main_thread() or signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        yield
        return
    before = signal.signal(signal.SIGINT, lambda signum, frame: handle())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
