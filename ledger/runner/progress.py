"""The progress line of a live run."""

import sys
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from time import monotonic

from ...schemas.plan import Plan
from ...schemas.wording import plural
from ..models.outcomes import is_pinned_model
from ..steps.state import State


class Progress:
    """One line that is redrawn on a terminal, and said every ten seconds elsewhere."""

    def __init__(
        self, state: State, plan: Plan, limit: int | None, say: Callable[[str], None], notices: deque[str]
    ) -> None:
        self._notices = notices
        self._state, self._size, self._say = state, plan.size(), say
        self._pinned = [model.name for model in plan.called_models()]
        share = min(1, limit / self._size.units) if limit is not None and self._size.units else 1
        self._goal, self._first = self._size.calls * share, state.counts["model.responded"]
        self._started = self._shown = monotonic()
        self._redraws = sys.stderr.isatty()
        self._warned: set[str] = set()

    def show(self, *, final: bool, interrupted: bool) -> None:
        if interrupted:
            self._warn("Waiting for the replies that are on their way. Press Ctrl-C again to leave them.")
        while self._notices:
            self._draw("")
            self._say(self._notices.popleft())
        if final and (warning := self._state.replies.warning()):
            self._warn(f"Warning: {warning}")
        for name in list(self._state.answered_by):
            if not any(is_pinned_model(pinned, name) for pinned in self._pinned):
                self._warn(f"Warning: {name} answers, and the plan does not pin it.")
        if final or (not self._redraws and monotonic() - self._shown > 10):
            self._shown = monotonic()
            self._draw("")
            self._say(self._line(final))
        else:
            self._draw(self._line(final))

    def _line(self, final: bool) -> str:
        state, size, replies = self._state, self._size, self._state.counts["model.responded"]
        noun = "unit" if len(state.rehearsal.get("phases", ())) > 1 else size.unit
        line = f"{state.units_ended}/{size.units} {plural(noun)}, {state.spend.calls:,} calls, "
        line += f"${state.spend.usd:.4f}{' (simulated)' if state.simulated else ''}"
        line += f" and up to ${state.spend.unknown_usd:.4f} unreported" if state.spend.unknown_usd else ""
        line += f", {state.replies.cut:,} cut" if state.replies.cut else ""
        if replies > self._first and not final:
            left = max(0, self._goal - replies) * (monotonic() - self._started) / (replies - self._first)
            line += f", about {timedelta(seconds=round(left))} left"
        return line

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._draw("")
            self._say(text)

    def _draw(self, line: str) -> None:
        if self._redraws:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
