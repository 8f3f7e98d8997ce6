"""A run that performs the steps which its ledger lacks: intent on disk, the effect, outcome on disk."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple, NoReturn

from ...schemas.errors import CheckFailed
from ...schemas.models import Model
from ...schemas.plan import Plan
from ..log.format import Event
from ..log.writer import Ledger
from ..models.outcomes import model_outcome
from ..models.received import Received, Silence, http_outcome, is_loopback, plain_address
from ..steps.history import History
from ..steps.http import HttpCall
from ..steps.lanes import current_group
from ..steps.matching import Finding
from ..steps.run import Run
from ..steps.signals import Halt
from ..steps.state import OTHER_WORLD
from ..study.definition import Study
from .clients import Clients


class Pause(NamedTuple):
    """Why a run ends unfinished. The fields of `run.paused`."""

    cause: str
    message: str


class LiveRun(Run):
    def __init__(
        self, plan: Plan, history: History, ledger: Ledger, clients: Clients, limit: int | None
    ) -> None:
        super().__init__(plan, history)
        self._ledger, self._clients, self._limit = ledger, clients, limit
        self._slots = asyncio.Semaphore(plan.operations.concurrency)
        self._halted, self._settled = asyncio.Event(), asyncio.Event()
        self._calls: set[asyncio.Task[Event]] = set()
        self._pause: Pause | None = None
        self.error: Exception | None = None

    async def execute(self, study: Study) -> Pause | None:
        """Run the protocol as far as it goes. Returns None if it finished. A fault is left in `error`."""
        try:
            if await self._execute(study.protocol) and not self.error:
                return None
            return self._pause or Pause(
                "limit", f"the limit of {self._limit} {self._plan.size().unit}s is reached"
            )
        finally:
            self._halted.set()
            await asyncio.gather(*self._calls, return_exceptions=True)
            await self._clients.close()

    def halt(self, cause: str, message: str) -> None:
        """Start nothing more. Replies that are on their way are still logged."""
        self._pause = self._pause or Pause(cause, message)
        self._halted.set()
        self._settled.set()

    def _fail(self, error: Exception) -> None:
        self.error, self._scope().halted = self.error or error, True
        self.halt("error", type(error).__name__)

    def _report(self, findings: Iterable[Finding]) -> None:
        for _, seqs, text in findings:
            self._fail(
                CheckFailed(
                    f"{self._ledger.path}, line {seqs[-1]}: {text}. "
                    "The study uses this key for two steps, or the study or the log has changed."
                )
            )
            raise Halt

    async def _write(self, type: str, key: str, data: dict[str, Any]) -> int:
        at_limit = self._limit is not None and len(self._state.units) >= self._limit
        if type == "unit.started" and (at_limit or self._halted.is_set()):
            raise Halt
        return (await self._append(type, key, data)).seq

    async def _append(self, type: str, key: str, data: dict[str, Any]) -> Event:
        # Nothing is awaited between these two lines, so the state sees events in the ledger's order.
        self._state.apply(type, key, data)
        try:
            seq, hash = await self._ledger.append_async(type, data, key)
        except Exception as error:
            self._fail(error)
            raise Halt from error
        return Event(seq, "", type, key, data, "", hash)

    async def _call_model(self, key: str, intent: dict[str, Any], model: Model, attempts: int) -> Event:
        group = current_group.get()

        async def attempt(number: int) -> tuple[Event, str | None]:
            if group and group.blocked:
                return await self._append("model.skipped", key, {}), None
            await self._reserve(intent["ceiling_usd"])
            await self._append("model.requested", key, {"attempt": number, **intent})
            result, latency_ms = await _timed(self._clients.call_model(key, intent))
            type, data = model_outcome(result, latency_ms, model, self._clients.keys)
            if self._state.mixes("model.responded", data) and type != "model.failed":
                type, data = "model.failed", {**data, "error": OTHER_WORLD, "transient": False}
                data.pop("cause", None)
            self._settled.set()
            event = await self._append(type, key, {"attempt": number, **data})
            if type == "model.failed" and not data["transient"]:
                self._stop("service", f"the provider refused {key}: {data['error']}")
            return event, event.data.get("error")

        return await self._persist(key, attempt, attempts)

    async def _call_service(self, key: str, call: HttpCall, attempts: int) -> Event:
        address = plain_address(self._clients.service_address(call.service))
        headers = self._clients.service_headers(call.service)

        async def attempt(number: int) -> tuple[Event, str | None]:
            if self._state.simulated and not is_loopback(address):
                self._stop("service", f"this ledger is simulated, so nothing is sent to {address}")
            await self._append("http.requested", key, {"attempt": number, "address": address, **call.intent})
            result, latency_ms = await _timed(self._clients.call_service(call, headers))
            type, data = http_outcome(result, latency_ms, self._clients.keys)
            if data.get("simulated") and self._state.mixes(type, data):  # It never reached the real service.
                type, data = http_outcome(Silence(OTHER_WORLD, sent=False), latency_ms)
            problem = data.get("error") or f"HTTP {data['status']} from {address}"
            event = await self._append(type, key, {"attempt": number, **data})
            if problem == OTHER_WORLD or data.get("status") in call.service.stop_statuses:
                self._stop("service", f"the service refused {key}: {problem}")
            return event, None if call.settles(event) else problem

        return await self._persist(key, attempt, attempts)

    async def _persist(
        self, key: str, attempt: Callable[[int], Awaitable[tuple[Event, str | None]]], made: int
    ) -> Event:
        """Repeat `attempt`, with bounded back-off, while it names a transient problem."""

        async def attempts() -> Event:
            tries = 0
            while not self._halted.is_set():
                tries += 1
                event, problem = await attempt(made + tries)
                if problem is None:
                    return event
                if tries > self._plan.operations.retries:
                    self._stop("service", f"{key} failed {tries} times in a row, last with: {problem}")
                await self._back_off(tries, event.data.get("headers", {}).get("retry-after", ""))
            raise Halt

        async with self._slots:
            # Shielded, so that a reply is logged even if the study cancels the lane that asked for it.
            task = asyncio.create_task(attempts())
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)
            return await asyncio.shield(task)

    async def _back_off(self, tries: int, retry_after: str) -> None:
        operations = self._plan.operations
        seconds = operations.backoff_seconds * 2 ** (tries - 1) * random.uniform(0.75, 1)
        with suppress(ValueError):
            seconds = max(seconds, float(retry_after))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._halted.wait(), min(seconds, operations.max_backoff_seconds))

    async def _reserve(self, ceiling_usd: float) -> None:
        """Return once the caps leave room. Calls in flight usually cost less than they could."""
        spend, operations = self._state.spend, self._state.plan["operations"]
        while cap := spend.cap_in_the_way(ceiling_usd, operations):
            if cap == "max_calls" or not spend.in_flight:
                self._stop(cap, f"the next call could pass the cap operations.{cap} = {operations[cap]}")
            self._settled.clear()
            await self._settled.wait()
            if self._halted.is_set():
                raise Halt

    def _stop(self, cause: str, message: str) -> NoReturn:
        self.halt(cause, message)
        raise Halt


async def _timed(sending: Awaitable[Received | Silence]) -> tuple[Received | Silence, float]:
    start = perf_counter()
    return await sending, (perf_counter() - start) * 1000
