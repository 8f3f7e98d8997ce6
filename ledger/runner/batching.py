"""Calls that go to one model in batches: gathered, submitted at most once, and waited for.

`run.batch_requested` is on disk before a batch is created. If the reply to the creation is lost, or the
process dies, the batch is looked for at the provider. It is submitted again only if it is not there.
"""

import asyncio
import math
import secrets
import time
from collections import defaultdict
from collections.abc import Coroutine
from itertools import count
from typing import Any

import orjson

from ...schemas.operations import Operations
from ...schemas.wording import counted
from ..models.batches import BATCH_APIS, MAX_BYTES, MAX_CALLS, Batch, BatchItem
from ..models.calls import ModelCall
from ..models.failures import problem_in
from ..models.limits import retry_after
from ..models.received import Received, Silence, body_of, keep_exactly, without_keys
from ..models.transport import OutgoingRequest, ReplyLimits
from ..steps.signals import Halt
from .clients import Clients
from .journal import Journal
from .waiting import back_off, wait

Results = defaultdict[str, Received | Silence]
"""By the name of the item: the batch's label and the attempt's id."""

NOT_SUBMITTED = Silence("the batch for this call was not submitted", sent=False)
_QUIET_SECONDS, _LONGEST_GATHERING = 0.25, 60
"""A batch is closed once the run has logged nothing for a moment, for then every unit is waiting."""
_CLOCK_ERROR_SECONDS = 3600
_LOOKS = 6
"""How often a batch is looked for, since its creation may still be under way at the provider."""
_SLOW_UPLOAD = 100_000
"""In bytes a second."""
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)
"""What reading a reply raises if it is not of the batch API's form."""


class _Failed(Exception):
    """A request to the batch API did not succeed."""

    def __init__(self, result: Received | Silence) -> None:
        self.status: int | None = None
        if isinstance(result, Silence):
            self.transient, self.asks_to_wait, self.may_have_worked = True, 0.0, result.sent
            super().__init__(result.error)
        else:
            problem = problem_in(result.status, body_of(keep_exactly(result.body)))
            self.status, self.transient = result.status, problem.transient
            self.asks_to_wait, self.may_have_worked = retry_after(result.headers) or 0.0, result.status >= 500
            super().__init__(f"HTTP {result.status}, {problem.words}".removesuffix(", "))


class Batcher:
    def __init__(self, journal: Journal, operations: Operations, clients: Clients, call: ModelCall) -> None:
        """`call` is any call to the model."""
        self._journal, self._operations, self._clients = journal, operations, clients
        self._route, self._headers = clients.model_route(call.model), call.headers
        self._api = BATCH_APIS[call.model.api](self._send, call.wire.path(call.model.name, False))
        self._submissions = journal.state.batches.submissions
        self._batches: dict[str, asyncio.Task[Results]] = {}
        self._label, self._items, self._bytes = "", dict[str, BatchItem](), 0

    async def join(self, id: str, key: str, call: ModelCall) -> Received | Silence:
        """Put a logged attempt into the next batch, and wait for its result."""
        body = orjson.dumps(call.batch_request)
        size = len(body) + 200
        if not self._label or len(self._items) >= MAX_CALLS or self._bytes + size > MAX_BYTES:
            self._label, self._items, self._bytes = secrets.token_hex(12), dict[str, BatchItem](), 0
            self._start(self._label, self._submit(self._label, self._items))
        self._items[id] = BatchItem(f"{self._label}-{id}", body, key if self._clients.sandbox else None)
        self._bytes += size
        return await self.result(id, self._label)

    async def result(self, id: str, label: str) -> Received | Silence:
        """Wait for the result of an attempt in a batch, which an earlier process may have submitted."""
        if label not in self._batches:
            self._start(label, self._pick_up(label))
        results = await self._batches[label]
        result = results[name := f"{label}-{id}"]
        del results[name]
        return result

    def _start(self, label: str, work: Coroutine[Any, Any, Results]) -> None:
        async def stopping_at_a_fault() -> Results:
            try:
                return await work
            except (_Failed, *_UNREADABLE) as error:
                self._halt(f"the batch {self._submissions[label].id or label} could not be followed", error)
                raise Halt from error

        self._batches[label] = asyncio.create_task(stopping_at_a_fault())

    async def _submit(self, label: str, items: dict[str, BatchItem]) -> Results:
        try:
            await self._gather(label)
            body = await self._api.prepare(label, list(items.values()))
        except (Halt, _Failed, *_UNREADABLE) as error:
            return self._give_up(error)
        submission = {"label": label, "time": int(time.time()), "attempts": list(items)}
        items.clear()
        await self._journal.append_about_the_run("run.batch_requested", submission)
        failures = 0
        while isinstance(batch := await self._create(label, body), _Failed):
            failures += 1
            try:
                await self._wait_to_repeat(batch, failures)
            except (Halt, _Failed) as error:
                return self._give_up(error)
        del body
        return await self._follow(label, batch)

    async def _gather(self, label: str) -> None:
        counts, seen = self._journal.state.counts, None
        try:
            for _ in range(int(_LONGEST_GATHERING / _QUIET_SECONDS)):
                if self._label != label or (seen == counts.total() and not self._journal.writing):
                    break
                seen = counts.total()
                await wait(self._journal.halted, _QUIET_SECONDS)
        finally:
            if self._label == label:
                self._label = ""

    async def _create(self, label: str, body: bytes) -> Batch | _Failed:
        """The batch, or else why the provider does not have it."""
        try:
            return await self._api.create(body)
        except _Failed as failure:
            return (await self._find(label) if failure.may_have_worked else None) or failure
        except _UNREADABLE:
            return await self._find(label) or _Failed(Silence("the reply does not describe a batch"))

    async def _pick_up(self, label: str) -> Results:
        id = self._submissions[label].id
        if self._clients.sandbox:  # Its batches ended with the process that served them.
            return defaultdict(lambda: NOT_SUBMITTED)
        batch = await (self._api.get(id) if id else self._find(label))
        return await self._follow(label, batch) if batch else defaultdict(lambda: NOT_SUBMITTED)

    async def _find(self, label: str) -> Batch | None:
        """Where batches have no labels, one of the right size is ours if its results bear our label."""
        ours, others = self._submissions[label], {each.id for each in self._submissions.values()}
        self._journal.notices.append(
            "It is not known whether a batch was created, so it is being looked for."
        )
        for looks in count(1):
            undecided = False
            async for batch in self._api.since(ours.time - _CLOCK_ERROR_SECONDS):
                if batch.label == label:
                    return batch
                if batch.label is None and batch.size == ours.size and batch.id not in others:
                    if not batch.ended:
                        undecided = True
                    elif any(name.startswith(label) for name in await self._api.results(batch)):
                        return batch
                    else:
                        others.add(batch.id)
            if looks >= _LOOKS and not undecided:
                break
            await wait(self._journal.halted, back_off(self._operations, looks))
        return None

    async def _follow(self, label: str, batch: Batch) -> Results:
        submission = self._submissions[label]
        if submission.id is None:
            await self._journal.append_about_the_run("run.batch_created", {"label": label, "id": batch.id})
        self._journal.notices.append(
            f"Waiting for the batch {batch.id} of {counted(submission.size, 'call')}, which can take a day. "
            "You may press Ctrl-C: the same command picks the batch up again."
        )
        polls = 0
        while not batch.ended:
            polls += 1
            await wait(self._journal.halted, max(_QUIET_SECONDS / 5, back_off(self._operations, polls)))
            batch = await self._api.get(batch.id)
        results = await self._api.results(batch) if batch.files else {}
        missing = Silence("the batch holds no result for this call", sent=bool(results) or not batch.problem)
        if batch.problem:
            self._halt(f"the batch {batch.id} did not run to its end", batch.problem)
        return defaultdict(lambda: missing, results)

    async def _send(
        self, method: str, path: str, body: bytes | None = None, type: str = "", *, once: bool = False
    ) -> Received:
        headers = {**self._headers, "content-type": type} if type else self._headers
        seconds = self._operations.timeout_seconds + len(body or b"") / _SLOW_UPLOAD
        request, patience = (
            OutgoingRequest(method, path, headers, body),
            ReplyLimits(seconds, math.inf, math.inf),
        )
        failures = 0
        while True:
            result = await self._clients.send(self._route, request, patience)
            if isinstance(result, Received) and result.ending:
                result = Silence(result.ending)
            if isinstance(result, Received) and result.status in (200, 201):
                return result
            if once:
                raise _Failed(result)
            await self._wait_to_repeat(_Failed(result), failures := failures + 1)

    async def _wait_to_repeat(self, failure: _Failed, failures: int) -> None:
        if not failure.transient or failures > self._operations.retries:
            raise failure
        await wait(self._journal.halted, max(back_off(self._operations, failures), failure.asks_to_wait))

    def _give_up(self, error: BaseException) -> Results:
        """The batch is known not to exist."""
        if isinstance(error, _Failed) and error.status in (404, 405, 501):
            self._halt(
                "a batch was refused. If this server has no batch API, set operations.batch = false", error
            )
        elif not isinstance(error, Halt):
            self._halt("a batch was refused", error)
        return defaultdict(lambda: NOT_SUBMITTED)

    def _halt(self, what: str, why: object) -> None:
        self._journal.halt(
            "service", without_keys(f"at {self._route.shown}, {what}: {why}", self._clients.keys)
        )
