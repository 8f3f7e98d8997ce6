"""Watching over a live run: its own thread and event loop, the progress line, and Ctrl-C."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import timedelta
from threading import Thread
from time import monotonic

from .live import LiveRun, Pause
from .state import State
from .study import Study


def supervise(run: LiveRun, study: Study, progress: "Progress | None" = None) -> Pause | None:
    """Execute a run to its end. The thread lets this work inside a notebook's running loop too."""
    runner, done = asyncio.Runner(loop_factory=asyncio.new_event_loop), Future[Pause | None]()
    loop = runner.get_loop()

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

    Thread(target=execute, daemon=True).start()
    interrupts = 0
    while not done.done():
        try:
            wait([done], timeout=0.25)
            if progress:
                progress.show(final=done.done())
        except KeyboardInterrupt:
            interrupts += 1
            with suppress(RuntimeError):  # The loop may just have closed.
                loop.call_soon_threadsafe(run.halt, "interrupt", "it was interrupted")
                if interrupts > 1:
                    loop.call_soon_threadsafe(cancel_all)
            if progress and interrupts == 1:
                progress.say(
                    "\nWaiting for the replies that are on their way. Press Ctrl-C again to leave them."
                )
    if interrupts and isinstance(done.exception(), asyncio.CancelledError):
        return Pause("interrupt", "it was interrupted twice")
    return done.result()


class Progress:
    """One line that is redrawn on a terminal, and printed every ten seconds elsewhere."""

    def __init__(self, state: State, say: Callable[[str], None], limit: int | None) -> None:
        self.say, self._state = say, state
        self._planned = planned = (state.registration or {})["planned"]
        share = min(1, limit / planned["units"]) if limit is not None and planned["units"] else 1
        self._goal, self._first = planned["calls"] * share, state.counts["model.responded"]
        self._started = self._shown = monotonic()

    def show(self, *, final: bool) -> None:
        now, state, live = monotonic(), self._state, sys.stderr.isatty()
        if not (final or live or now - self._shown > 10):
            return
        self._shown, replies = now, state.counts["model.responded"]
        line = f"{state.units_ended}/{self._planned['units']} {self._planned['unit']}s, {state.spend.calls:,} calls, "
        line += f"${state.spend.usd:.4f}{' (simulated)' if state.simulated else ''}"
        if replies > self._first and not final:
            left = max(0, self._goal - replies) * (now - self._started) / (replies - self._first)
            line += f", about {timedelta(seconds=round(left))} left"
        if live:
            print(f"\r\x1b[K{'' if final else line}", end="", file=sys.stderr, flush=True)
        if final or not live:
            self.say(line)
