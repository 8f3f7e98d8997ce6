"""Each side of a comparison, run in a process of its own: `python sides.py NAME ARGUMENTS_AS_JSON`.

A side imports and prepares, does its work inside `with clock()`, and returns what the caller checks.
"""

import asyncio
import hashlib
import json
import os
import sys
import time
from contextlib import closing, contextmanager
from importlib import import_module

import workload

seconds = []


@contextmanager
def clock():
    start = time.perf_counter()
    yield
    seconds.append(time.perf_counter() - start)


async def in_tasks(append, events, tasks):
    async def task(number):
        for event in events[number::tasks]:
            await append(*event)

    await asyncio.gather(*map(task, range(tasks)))


def ledger_append(path, n, how):
    from studyledger.ledger import Ledger, verify

    events = list(workload.events(n))
    with Ledger(path) as ledger, clock():
        if how == "one":
            for event in events:
                ledger.append(*event)
        elif how == "tasks":
            asyncio.run(in_tasks(ledger.append_async, events, 64))
        else:
            for batch in workload.batches(events, 1000):
                ledger.append_many(batch)
    return verify(path).require().events - 1


def bare_append(path, n, how):
    """Lines as long as the ledger's, encoded before the clock starts."""
    envelope = {"seq": n, "time": "0" * 27, "prev": "0" * 64, "hash": "0" * 64}
    rows = ({**envelope, "type": type, "key": key, "data": data} for type, data, key in workload.events(n))
    lines = [json.dumps(row, separators=(",", ":"), ensure_ascii=False).encode() + b"\n" for row in rows]
    with open(path, "a+b", buffering=0) as file:
        with clock():
            for line in lines:
                os.write(file.fileno(), line)
                os.fdatasync(file.fileno())
        file.seek(0)
        return file.read().count(b"\n")


def eventsourcing_append(path, n, how):
    """The recorder and transcoder of an Application, without the cost of its aggregates."""
    from eventsourcing.persistence import JSONTranscoder, StoredEvent
    from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore

    recorder = SQLiteApplicationRecorder(store := SQLiteDatastore(path, originator_id_type="text"))
    recorder.create_table()
    with store.transaction(commit=False) as cursor:
        cursor.execute("PRAGMA synchronous")
        if cursor.fetchone()[0] < 2:
            sys.exit("This SQLite does not sync each commit, so the durability is not equal.")
    encode, events = JSONTranscoder().encode, list(enumerate(workload.events(n), 1))

    def stored(version, event):
        type, data, key = event
        return StoredEvent("study", version, type, encode({"key": key, "data": data}))

    async def append(version, event):  # SQLite takes one writer at a time, so threads would only queue.
        recorder.insert_events([stored(version, event)])

    with clock():
        if how == "tasks":
            asyncio.run(in_tasks(append, events, 64))
        else:
            for batch in workload.batches(events, 1000):
                recorder.insert_events([stored(*each) for each in batch])
    return recorder.max_notification_id()


def ledger_verify(path):
    from studyledger.ledger import verify

    with clock():
        found = verify(path)
    return found.ok and found.events - 1


def auditchain_write(path, n):
    from auditchain import AuditLog, JsonlBackend

    async def write():
        async with AuditLog(JsonlBackend(path)) as log:
            for batch in workload.batches(workload.events(n), 10_000):
                await log.append_many([("study", type, key, data) for type, data, key in batch])

    with clock():
        asyncio.run(write())


def auditchain_verify(path):
    """This reads the file once. `AuditLog.verify` on a log just opened would read it twice."""
    from auditchain import JsonlBackend, verify_chain

    with clock(), closing(asyncio.new_event_loop()) as loop:
        found = verify_chain(loop.run_until_complete(JsonlBackend(path).load()))
    return found.ok and found.records_checked


def sha256(path):
    with clock(), open(path, "rb") as file:
        hashlib.file_digest(file, "sha256")
        return file.tell()


COUNT = "SELECT count(*) FROM events WHERE data IS NOT NULL AND seq > 1"


def ledger_replay(path, file):
    from studyledger.replay import open_tables

    with clock():
        db = open_tables(path, db=file, rebuild=True)
    return db.execute(COUNT).fetchone()[0]


def duckdb_load(path, file):
    import duckdb

    with clock():
        db = duckdb.connect(file or ":memory:")
        db.execute("CREATE TABLE events AS FROM read_json_auto(?)", [path])
        db.checkpoint()
    return db.execute(COUNT).fetchone()[0]


def ledger_study(path, plan, study=None):
    from studyledger.ledger import run_study

    for module in ("runner.calls", "models.listing", "studies.contagion.protocol", "sandbox.model"):
        import_module(f"studyledger.ledger.{module}")
    for library in ("anthropic", "genai_prices.data"):  # A run imports these when it needs them.
        import_module(library)
    with clock():
        run_study(path, plan, study=study)


def ledger_audit(path):
    from studyledger.analyses import audit

    import_module("studyledger.ledger.studies.contagion.protocol")
    with clock():
        return audit(path).ok


def parse_once(path):
    import orjson

    with clock(), open(path, "rb") as file:
        for line in file:
            event = orjson.loads(line)
    return event["type"]


def openai_study(questions):
    import openai
    import openai.resources.chat

    async def study():
        slots = asyncio.Semaphore(workload.CONCURRENCY)

        async def ask(prompt):
            async with slots:
                return (
                    (await client.chat.completions.create(**workload.request(prompt)))
                    .choices[0]
                    .message.content
                )

        async with openai.AsyncOpenAI(http_client=openai.DefaultAsyncHttpxClient(verify=False)) as client:
            return sum(await asyncio.gather(*(workload.population(i, ask) for i in range(questions))))

    with clock():
        return asyncio.run(study())


def sdk_study(questions, record_to=None):
    import anthropic
    import anthropic.resources.messages

    if record_to:
        from studyledger.ledger import record_anthropic

    async def study():
        slots = asyncio.Semaphore(workload.CONCURRENCY)

        async def ask(prompt):
            body = workload.request(prompt)
            extra = {"temperature": body.pop("temperature")}
            async with slots:
                return (await client.messages.create(**body, extra_body=extra)).content[0].text

        # Like ours, it is spared tracing, and certificates that plain HTTP does not need.
        http = anthropic.DefaultAsyncHttpxClient(verify=False)
        async with anthropic.AsyncAnthropic(http_client=http, open_telemetry=False) as client:
            if record_to:
                record_anthropic(client, record_to)
            return sum(await asyncio.gather(*(workload.population(i, ask) for i in range(questions))))

    with clock():
        return asyncio.run(study())


def inspect_study(questions, logs, provider):
    """A sample for each question, whose solver makes its calls."""
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import get_model
    from inspect_ai.solver import solver

    import_module(f"inspect_ai.model._providers.{provider}")
    answers = []

    async def ask(prompt):
        return (await get_model().generate(prompt)).completion

    @solver
    def population():
        async def solve(state, generate):
            answers.append(await workload.population(state.sample_id, ask))
            return state

        return solve

    with clock():
        samples = [Sample(workload.question(i), id=i) for i in range(1, questions + 1)]
        [log] = inspect_ai.eval(
            inspect_ai.Task(samples, solver=population()),
            model=f"{provider}/{workload.MODEL}",
            model_args={"responses_api": False} if provider == "openai" else {},
            max_connections=workload.CONCURRENCY,
            max_tokens=256,
            temperature=0.7,
            log_dir=logs,
            display="none",
            ctl_server=False,
        )
    return sum(answers) if log.status == "success" else str(log.error)


if __name__ == "__main__":
    result = globals()[sys.argv[1]](*json.loads(sys.argv[2]))
    print(json.dumps([*seconds, result]))
