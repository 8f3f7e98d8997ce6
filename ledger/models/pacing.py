"""When the next call to one model may start. Nothing here waits or reads a clock.

Providers count in buckets, in fixed windows or in sliding ones. One rule suits them all: start at most
so many calls in any window of so many seconds. Both numbers come from the provider's headers. If it
sends none, they come from what it accepted before it last refused, and a higher pace is tried now and then.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from typing import NamedTuple

from .limits import Allowance

_MARGIN = 1.02
"""Our window is a little longer than the provider's, since calls do not all take equally long to arrive."""
_LONGEST_WINDOW = 60.0
_SHORT_WAIT = 2.0
"""A wait this short says when one more call fits. A longer one says when the provider's window ends."""
_FIRST_CALLS, _FIRST_GAP = 16, 0.005
"""Until a reply has come, calls beyond the first few start this far apart."""
_LONGEST_GAP = 0.05
_COLD_DELAY = 0.25
"""The first calls can arrive this much later than they left, as their connections have yet to be made."""
_QUICK_REPLY = 0.08
"""If replies are usually quicker than this, a late one shows that its call arrived late."""


class _Lesson(NamedTuple):
    """How things stood before the latest run of refusals."""

    since: float
    """When the pause before it ended."""
    calls: float


class Pace:
    def __init__(self, requests_per_minute: float | None = None) -> None:
        self._gap = 60 / requests_per_minute if requests_per_minute else 0.0
        self._starts: list[float] = []
        """When the recent calls left, without those that were refused."""
        self._left_at: dict[float, float] = {}
        """For each call under way, its entry in that list."""
        self._calls, self._window = math.inf, 1.0
        self._not_before = self._paused_until = self._last_refusal = self._latest_heard = -math.inf
        self._heard, self._first_start = False, math.inf
        self._quickest, self._usual_seconds = math.inf, 0.0
        self._try_more_at, self._patience = math.inf, 0.0
        self._trial: float | None = None
        """The call under way that goes beyond the pace."""
        self._gained = 0
        """How many calls the trials have added to the pace since the last refusal."""
        self._lesson: _Lesson | None = None
        self._capacity: dict[str, float] = {}
        self._longest_reset: dict[str, float] = {}
        self._usual_cost: dict[str, float] = {}

    def next_start(self) -> float:
        """The earliest time for another call. It changes as replies come in."""
        may_try_more = self._trial is None and self._starts and self._starts[-1] >= self._try_more_at
        return self._not_before if may_try_more else max(self._not_before, self._window_has_room())

    def start(self, now: float) -> None:
        """A call starts. Its time of starting stands for it in the other methods."""
        if now < self._window_has_room():
            self._trial = now
        insort(self._starts, now)
        self._left_at[now] = now
        self._first_start = min(self._first_start, now)
        self._not_before = now + max(self._gap, self._caution())
        if now - self._starts[0] > 4 * _LONGEST_WINDOW:
            del self._starts[: bisect_left(self._starts, now - 3 * _LONGEST_WINDOW)]

    def sent(self, started: float, now: float) -> None:
        """A call leaves, which is a little after its start, since it is logged first."""
        self._forget(started)
        insort(self._starts, now)
        self._left_at[started] = now

    def hold(self, until: float) -> None:
        self._not_before = max(self._not_before, until)

    def ended(self, started: float) -> None:
        """A call ended, in whatever way."""
        self._heard = True
        self._left_at.pop(started, None)
        if started == self._trial:
            self._trial = None

    def accepted(
        self, started: float, now: float, limits: Iterable[Allowance], inputs: int, outputs: int
    ) -> None:
        """A call was answered, with these headers and these counts of tokens."""
        if started == self._trial:
            step = 1 + self._gained // 2
            self._calls, self._gained = self._calls + step, self._gained + step
        if (left := self._arrival(started, now)) != self._left_at[started]:
            self.sent(started, left)
        self.ended(started)
        costs = {"requests": 1, "tokens": inputs + outputs, "input-tokens": inputs, "output-tokens": outputs}
        paces = [self._pace_under(limit, costs[limit.kind], left) for limit in limits]
        if paces and started > max(self._latest_heard, self._last_refusal):
            _, self._calls, self._window = min(paces)
            self._latest_heard, self._try_more_at = started, math.inf

    def refused(self, started: float, now: float, wait: float) -> None:
        """A call was refused for the rate, and nothing is to start for `wait` seconds."""
        self._forget(started)
        if started > self._last_refusal:  # Otherwise it was under way when an earlier one was refused.
            confirms = started == self._trial and not self._gained
            self._lesson = None if confirms else _Lesson(self._paused_until, self._calls)
            self._patience = (
                min(_LONGEST_WINDOW, max(3 * self._patience, wait)) if self._calls < math.inf else 0
            )
            self._last_refusal, self._gained = now, 0
        self.hold(now + wait)
        self._heard, self._trial, self._paused_until = True, None, self._not_before
        self._try_more_at = self._not_before + self._patience
        if self._lesson is None:
            return
        looks_back = wait if wait <= _SHORT_WAIT else _LONGEST_WINDOW
        since = max(self._lesson.since, started - looks_back * _MARGIN)
        if (accepted := self._starts[bisect_left(self._starts, since) :]) and wait <= _LONGEST_WINDOW:
            self._calls = len(accepted)
            self._window = wait if wait <= _SHORT_WAIT else min(_LONGEST_WINDOW, now + wait - accepted[0])
        else:
            self._calls = max(1, self._lesson.calls / 2)

    def _arrival(self, started: float, now: float) -> float:
        """When a call that is answered now has probably reached the provider, at the latest."""
        left = self._left_at[started]
        self._quickest = min(self._quickest, now - left)
        self._usual_seconds += (now - left - self._usual_seconds) / 10
        if started < self._first_start + _COLD_DELAY:
            return min(now, left + _COLD_DELAY)
        if self._calls < math.inf and self._usual_seconds < _QUICK_REPLY:
            return max(left, now - self._quickest - self._window * (_MARGIN - 1) / 2)
        return left

    def _forget(self, started: float) -> None:
        left = self._left_at.pop(started, started)
        if left in self._starts[(place := bisect_left(self._starts, left)) : place + 1]:
            del self._starts[place]

    def _caution(self) -> float:
        """Where a refusal is likely, calls start a little apart, so that it stops those behind it."""
        if not self._heard:
            return _FIRST_GAP if len(self._starts) >= _FIRST_CALLS else 0
        near_a_limit = self._try_more_at < math.inf and 2 * self._gained < self._calls
        return min(_LONGEST_GAP, self._window / self._calls / 8) if near_a_limit else 0

    def _window_has_room(self) -> float:
        if len(self._starts) < self._calls:
            return -math.inf
        return self._starts[-int(self._calls)] + self._window * _MARGIN

    def _pace_under(self, limit: Allowance, cost: float, left: float) -> tuple[float, float, float]:
        """How many more calls this limit had room for, and the calls and the window that follow from it."""
        kind = limit.kind
        usual = self._usual_cost[kind] = max(1, 0.9 * self._usual_cost.get(kind, cost) + 0.1 * cost)
        most = max(self._capacity.get(kind, 0), limit.remaining + usual)
        most = self._capacity[kind] = min(most, limit.limit or most)
        window = self._window
        if limit.reset_seconds is not None:
            self._longest_reset[kind] = max(self._longest_reset.get(kind, 1), limit.reset_seconds)
            window = math.floor(min(_LONGEST_WINDOW, self._longest_reset[kind]))
        room = limit.remaining / usual
        used = bisect_right(self._starts, left) - bisect_right(self._starts, left - window * _MARGIN)
        return room, max(1, math.floor(min(most / usual, used + room) + 1e-6)), window
