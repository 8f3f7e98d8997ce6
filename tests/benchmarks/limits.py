"""A study against a server that accepts 20 calls a second, in three ways of counting them. The time runs
from the first call to the last, and the ideal is the calls divided by the rate."""

import sys

from measure import HERE, Row, expect

from studyledger.ledger import status
from studyledger.ledger.sandbox.server import serve

sys.path.append(str(HERE.parent))

from support.rate_limits import Bucket, FixedWindow, Limited, SlidingWindow
from support.runs import Provider
from support.trials import Trials

RATE = 20
COUNTERS = {"bucket": Bucket, "fixed window": FixedWindow, "sliding window": SlidingWindow}


def _rows(bench, fields, most_refusals):
    calls = 60 if bench.quick else 400

    def run(counter):
        trials = Trials(bench.work, bench.fresh().name)
        trials.plan.write_text(f'study = "trials"\nn = {calls}\n')
        with serve(server := Limited(Provider(), counter(RATE, 1), fields), marked=False) as address:
            bench.cli("run", trials.ledger, "--plan", trials.plan, "--study", trials.file, address=address)
        expect("finished trials", status(trials.ledger).finished_units, calls)
        return server.times[-1] - server.times[0], 100 * server.refusals / calls

    figures = bench.in_turn(*(lambda counter=counter: run(counter) for counter in COUNTERS.values()))
    for name, (seconds, refusals) in zip(COUNTERS, figures, strict=True):
        yield Row(f"{calls} trials, {name}", seconds, "the ideal time", calls / RATE, at_most=1.1)
        yield Row("  refusals for each 100 calls", refusals, at_most=most_refusals, unit="%")


def retry_after(bench):
    """The server sends only retry-after, in whole seconds."""
    yield from _rows(bench, (), 10)


def rate_headers(bench):
    """The server also sends its limit, what remains of it, and when it is reset."""
    yield from _rows(bench, ("limit", "remaining", "reset"), 2)


ROWS = [retry_after, rate_headers]
