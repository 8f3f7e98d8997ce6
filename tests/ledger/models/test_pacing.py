"""Pacing against simulated providers, in simulated time."""

import heapq
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import count
from random import Random

import pytest
from support.rate_limits import Bucket, FixedWindow, SlidingWindow, answer

from studyledger.ledger.models.limits import Allowance, allowances, retry_after
from studyledger.ledger.models.pacing import Pace

COUNTERS = [Bucket, FixedWindow, SlidingWindow]
ALL_FIELDS = ("limit", "remaining", "reset")


def simulate(counter, calls, fields=(), latency=0.02, concurrency=16, seed=0, pace=None):
    """The seconds that so many calls take, and how many attempts are refused."""
    pace, random, order = pace or Pace(), Random(seed), count()
    now = begin = 1000 + 60 * random.random()
    events, waiting, under_way, refusals = [], calls, 0, 0
    while waiting or events:
        may_start = max(now + 0.001, pace.next_start()) if waiting and under_way < concurrency else 1e18
        if not events or may_start < events[0][0]:
            now, waiting, under_way = may_start, waiting - 1, under_way + 1
            pace.start(now)
            heapq.heappush(events, (now + random.uniform(0.002, 0.012), next(order), now, None))
            continue
        now, _, started, reply = heapq.heappop(events)
        if reply is None:
            reply = answer(counter, now, fields)
            delay = latency * random.uniform(0.8, 1.2) if reply[0] else 0.005
            heapq.heappush(events, (now + delay, next(order), started, reply))
            continue
        under_way -= 1
        if reply[0]:
            pace.accepted(started, now, allowances(reply[1]), 100, 10)
        else:
            pace.refused(started, now, retry_after(reply[1]))
            waiting, refusals = waiting + 1, refusals + 1
    return now - begin, refusals


@pytest.mark.parametrize("counter", COUNTERS)
@pytest.mark.parametrize(("fields", "most_refusals"), [((), 40), (ALL_FIELDS[:2], 8), (ALL_FIELDS, 8)])
@pytest.mark.parametrize(("latency", "concurrency"), [(0.005, 16), (0.2, 16), (0.05, 64)])
def test_400_calls_at_20_a_second_take_at_most_22_seconds(
    counter, fields, most_refusals, latency, concurrency
):
    for seed in range(3):
        seconds, refusals = simulate(counter(20, 1), 400, fields, latency, concurrency, seed)
        assert seconds <= 22
        assert refusals <= most_refusals


@pytest.mark.parametrize("counter", COUNTERS)
@pytest.mark.parametrize("fields", [(), ALL_FIELDS])
def test_a_limit_for_each_minute_is_used_in_full(counter, fields):
    seconds, refusals = simulate(counter(300, 60), 3000, fields, latency=3, concurrency=64)
    assert seconds <= 600
    assert refusals <= 60


def test_one_stray_refusal_does_not_slow_the_rest_of_a_run():
    class Once(Bucket):
        seen = 0

        def take(self, now):
            self.seen += 1
            return self.seen != 5, 0, 10, 0

    seconds, refusals = simulate(Once(1, 1), 2000)
    unhindered, _ = simulate(Bucket(10**6, 1), 2000)
    assert refusals == 1
    assert 10 < seconds - unhindered < 12


def test_a_stated_rate_is_kept():
    seconds, _ = simulate(Bucket(1000, 1), 61, pace=Pace(requests_per_minute=120))
    assert seconds == pytest.approx(30, abs=0.1)


def test_a_limit_on_tokens_holds_calls_back_too():
    pace = Pace()
    pace.start(100.0)
    pace.accepted(
        100.0, 100.0, [Allowance("requests", 500, 499, 0.1), Allowance("tokens", 3000, 2000, 20)], 900, 100
    )
    for now in (100.1, 100.2):
        assert pace.next_start() <= now
        pace.start(now)
    assert pace.next_start() >= 120


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "3600"}, 3600),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "1250"}, 1.25),
        ({"retry-after": "1m30s"}, 90),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:40 GMT", "date": "Wed, 21 Oct 2015 07:28:00 GMT"}, 40),
        ({"retry-after": "Wednesday, 21-Oct-15 07:28:40 GMT", "date": "Wed Oct 21 07:28:00 2015"}, 40),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:40 GMT"}, 0),
        *(({"retry-after": text}, None) for text in ("nan", "inf", "-1", "soon", "")),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds):
    assert retry_after(headers) == seconds


def test_dates_are_read_by_our_clock_if_the_server_shows_none():
    later = datetime.now(UTC) + timedelta(minutes=10)
    assert 500 < retry_after({"retry-after": format_datetime(later, usegmt=True)}) <= 600
    names = {"limit": "50", "remaining": "7", "reset": later.isoformat()}
    (found,) = allowances({f"anthropic-ratelimit-input-tokens-{name}": text for name, text in names.items()})
    assert found[:3] == ("input-tokens", 50, 7)
    assert 500 < found.reset_seconds <= 600
