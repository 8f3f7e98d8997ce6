"""Three ways in which providers count calls, for the tests and the benchmark of pacing."""

import math
import threading
import time
from collections import deque

from studyledger.ledger.sandbox.server import Response


class Bucket:
    """Holds `calls`, and is refilled evenly in `seconds`. `take` gives: accepted, remaining, wait, reset."""

    def __init__(self, calls, seconds):
        self.calls, self.rate, self.level, self.then = calls, calls / seconds, calls, None

    def take(self, now):
        self.level = min(self.calls, self.level + self.rate * (now - (self.then or now)))
        accepted, self.then = self.level >= 1, now
        self.level -= accepted
        return accepted, int(self.level), (1 - self.level) / self.rate, (self.calls - self.level) / self.rate


class FixedWindow:
    def __init__(self, calls, seconds):
        self.calls, self.seconds, self.window, self.used = calls, seconds, None, 0

    def take(self, now):
        if now // self.seconds != self.window:
            self.window, self.used = now // self.seconds, 0
        accepted, left = self.used < self.calls, self.seconds - now % self.seconds
        self.used += accepted
        return accepted, self.calls - self.used, left, left


class SlidingWindow:
    def __init__(self, calls, seconds):
        self.calls, self.seconds, self.times = calls, seconds, deque()

    def take(self, now):
        while self.times and self.times[0] <= now - self.seconds:
            self.times.popleft()
        if accepted := len(self.times) < self.calls:
            self.times.append(now)
        first, last = (self.times[at] + self.seconds - now for at in (0, -1))
        return accepted, self.calls - len(self.times), first, last


def answer(counter, now, fields):
    """Whether a call is accepted, and the headers of its reply, with these `fields` of the limit."""
    accepted, remaining, wait, reset = counter.take(now)
    values = {"limit": counter.calls, "remaining": remaining, "reset": f"{reset:.3f}s"}
    headers = {f"x-ratelimit-{field}-requests": str(values[field]) for field in fields}
    return accepted, headers if accepted else {**headers, "retry-after": str(math.ceil(wait))}


class Limited:
    """A handler that lets only those calls through to `handler` which `counter` accepts."""

    def __init__(self, handler, counter, fields=()):
        self.handler, self.counter, self.fields = handler, counter, fields
        self.refusals, self.times, self._lock = 0, [], threading.Lock()

    def __call__(self, request):
        with self._lock:
            self.times.append(time.monotonic())
            accepted, headers = answer(self.counter, self.times[-1], self.fields)
            self.refusals += not accepted
        if not accepted:
            return Response(429, {"error": {"type": "rate_limit_error", "message": "Slow down"}}, headers)
        reply = self.handler(request)
        return Response(reply.status, reply.body, {**reply.headers, **headers})
