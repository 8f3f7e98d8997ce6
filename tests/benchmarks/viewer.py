"""The viewer, over HTTP, on a million events that make 200,000 trials of one call each."""

import subprocess
import time
from contextlib import contextmanager
from functools import partial
from itertools import count

import fixtures
import httpx
import workload
from measure import STUDYLEDGER, Row, expect, timed

from studyledger.ledger import Ledger

PAGES = {
    "overview": ("", "Latest events"),
    "last page of units": ("units?page=99999", "Previous"),
    "last page of events": ("events?page=99999", "ledger.created"),
    "one unit": ("unit?name=trial/7", "Assistant"),
    "filter": ("units?which=dropped", "None found"),
    "search with no hit": ("units?q=not+in+there", "None found"),
    "search with many hits": ("units?q=caf%C3%A9", "Units 1 to"),
}


def _trials(n):
    calls = (data for type, data, _ in workload.events(4 * n) if type.startswith("model."))
    for number in range(n):
        name = f"trial/{number}"
        yield "unit.started", {"unit": name}, f"unit/{name}"
        yield "model.requested", {**next(calls), "_unit": name}, "ask"
        yield "model.responded", {**next(calls), "_unit": name}, "ask"
        yield "trial.scored", {"rating": number % 7, "_unit": name}, "ask"
        yield "unit.finished", {"unit": name, "result": number % 7}, f"unit/{name}"


def _ledger(bench, n):
    def build(folder):
        with Ledger(folder / "ledger.jsonl") as writer:
            for batch in workload.batches(_trials(n // 5), 10_000):
                writer.append_many(batch)

    return fixtures.cached(bench, f"trials-{n}", build) / "ledger.jsonl"


@contextmanager
def _viewing(ledger):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([STUDYLEDGER, "view", ledger], text=True, **pipes) as process:
        try:
            with httpx.Client(
                base_url=process.stdout.readline().strip(), trust_env=False, timeout=None
            ) as client:
                yield client
        finally:
            process.terminate()


def view(bench):
    """A new event is timed from the start of its append. A browser asks for it every 150 ms."""
    path, numbers = _ledger(bench, 1000 if bench.quick else 1_000_000), count()

    def fetch(address, says):
        seconds, response = timed(client.get, address)
        expect(f"{address} says {says}", says in response.text, True)
        return seconds

    def show_a_new_event():
        start, type = time.perf_counter(), f"note.number_{next(numbers)}"
        writer.append(type, {})
        while type not in client.get("").text:
            time.sleep(0.005)
        return time.perf_counter() - start

    def query_a_new_event():
        seq = writer.append("note.added", {}).seq
        return fetch("sql?q=SELECT max(seq) FROM events", f">{seq}<")

    started = time.perf_counter()
    with fixtures.restored(path), _viewing(path) as client, Ledger(path) as writer:
        while client.get("").status_code == 503:
            pass
        yield Row("view: loading", time.perf_counter() - started)
        fetch("sql", "model_calls")
        yield Row("view: loading, with the tables", time.perf_counter() - started)
        for name, page in PAGES.items():
            yield Row(f"view: {name}", *bench.in_turn(partial(fetch, *page)), at_most=1)
        yield Row("view: a new event", *bench.in_turn(show_a_new_event), at_most=0.35)
        yield Row("view: a query after a new event", *bench.in_turn(query_a_new_event))


ROWS = [view]
