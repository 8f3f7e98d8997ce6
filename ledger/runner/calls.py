"""Calls to models and services: intent on disk, the effect, outcome on disk."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import perf_counter

from ...schemas.events import ModelFailed
from ...schemas.plan import Plan
from ..log.format import Event
from ..models.received import Received, Silence, http_outcome, is_loopback, plain_address
from ..steps.performer import HttpStep, ModelStep
from ..steps.signals import Halt
from ..steps.state import MIXED_SOURCES
from .clients import Clients
from .journal import Journal


class Calls:
    def __init__(self, journal: Journal, plan: Plan, clients: Clients) -> None:
        self._journal, self._state, self._plan, self._clients = journal, journal.state, plan, clients
        self.width = plan.operations.concurrency
        """How many units of one `each` are under way at once."""
        self._slots = asyncio.Semaphore(plan.operations.concurrency)
        self._settled = asyncio.Event()
        self._calls: set[asyncio.Task[Event]] = set()

    async def close(self) -> None:
        """Wait for the replies that are on their way."""
        await asyncio.gather(*self._calls, return_exceptions=True)
        await self._clients.close()

    async def model(self, step: ModelStep) -> Event:
        key, intent, journal = step.key, step.call.intent, self._journal

        async def attempt(number: int) -> tuple[Event, str | None]:
            if step.skipped:
                return await journal.append(step, "model.skipped", {}), None
            await self._reserve(intent["ceiling_usd"])
            await journal.append(step, "model.requested", {"attempt": number, **intent})
            result, latency_ms = await _timed(self._clients.call_model(key, intent))
            type, data = step.call.outcome(result, latency_ms, self._clients.keys)
            if self._state.mixes("model.responded", data) and type != "model.failed":
                type, data = "model.failed", {**data, "error": MIXED_SOURCES, "transient": False}
                data = {name: value for name, value in data.items() if name in ModelFailed.model_fields}
            self._settled.set()
            event = await journal.append(step, type, {"attempt": number, **data})
            if type == "model.failed" and not data["transient"]:
                self._journal.stop("service", f"the provider refused {key}: {data['error']}")
            return event, event.data.get("error")

        return await self._persist(key, attempt, step.attempts)

    async def service(self, step: HttpStep) -> Event:
        key, call, journal = step.key, step.call, self._journal
        address = plain_address(self._clients.service_address(call.service))
        headers = self._clients.service_headers(call.service)

        async def attempt(number: int) -> tuple[Event, str | None]:
            if self._state.simulated and not is_loopback(address):
                self._journal.stop("service", f"this ledger is simulated, so nothing is sent to {address}")
            await journal.append(
                step, "http.requested", {"attempt": number, "address": address, **call.intent}
            )
            result, latency_ms = await _timed(self._clients.call_service(call, headers))
            type, data = http_outcome(result, latency_ms, self._clients.keys)
            if data.get("simulated") and self._state.mixes(type, data):  # It never reached the real service.
                type, data = http_outcome(Silence(MIXED_SOURCES, sent=False), latency_ms)
            problem = data.get("error") or f"HTTP {data['status']} from {address}"
            event = await journal.append(step, type, {"attempt": number, **data})
            if problem == MIXED_SOURCES or data.get("status") in call.service.stop_statuses:
                self._journal.stop("service", f"the service refused {key}: {problem}")
            return event, None if call.settles(event) else problem

        return await self._persist(key, attempt, step.attempts)

    async def _persist(
        self, key: str, attempt: Callable[[int], Awaitable[tuple[Event, str | None]]], made: int
    ) -> Event:
        """Repeat `attempt`, with bounded back-off, while it names a transient problem."""

        async def attempts() -> Event:
            tries = 0
            while not self._journal.halted.is_set():
                tries += 1
                event, problem = await attempt(made + tries)
                if problem is None:
                    return event
                if tries > self._plan.operations.retries:
                    self._journal.stop(
                        "service", f"{key} failed {tries} times in a row, last with: {problem}"
                    )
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
            await asyncio.wait_for(self._journal.halted.wait(), min(seconds, operations.max_backoff_seconds))

    async def _reserve(self, ceiling_usd: float) -> None:
        """Return once the caps leave room. Calls in flight usually cost less than they could."""
        spend, operations = self._state.spend, self._state.plan["operations"]
        while cap := spend.cap_in_the_way(ceiling_usd, operations):
            if cap == "max_calls" or not spend.in_flight:
                self._journal.stop(
                    cap, f"the next call could pass the cap operations.{cap} = {operations[cap]}"
                )
            self._settled.clear()
            await self._settled.wait()
            if self._journal.halted.is_set():
                raise Halt


async def _timed(sending: Awaitable[Received | Silence]) -> tuple[Received | Silence, float]:
    start = perf_counter()
    return await sending, (perf_counter() - start) * 1000
