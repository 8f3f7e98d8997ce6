"""Calls to models and services: intent on disk, the effect, outcome on disk."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from itertools import count
from time import monotonic
from typing import Any

from ...schemas.call_events import ModelFailed
from ...schemas.models import Model
from ...schemas.plan import Plan
from ..log.format import Event
from ..models.batches import BATCH_APIS
from ..models.calls import ModelCall
from ..models.limits import allowances, retry_after
from ..models.received import Received, Silence, http_outcome
from ..steps.batch_state import attempt_id
from ..steps.performer import HttpStep, ModelStep
from ..steps.replies import is_cut
from ..steps.signals import Halt
from ..steps.state import MIXED_SOURCES
from .batching import NOT_SUBMITTED, Batcher
from .clients import Clients
from .gate import Gate
from .journal import Journal
from .retries import Retries
from .waiting import News, back_off, wait

_UNITS_FOR_BATCHES = 100_000
_FIRST_REPLIES = 20
"""If most of a model's first replies are cut, the run pauses."""

_Outcome = tuple[str, dict[str, Any]]
_Attempt = Callable[[ModelStep, int, Gate, Retries], Awaitable[_Outcome]]


class Calls:
    def __init__(self, journal: Journal, plan: Plan, clients: Clients) -> None:
        self._journal, self._state, self._clients = journal, journal.state, clients
        operations = self._operations = plan.operations
        has_batches = operations.batch and any(model.api in BATCH_APIS for model in plan.called_models())
        self.width = (
            _UNITS_FOR_BATCHES if has_batches or self._state.batches.waiting else operations.concurrency
        )
        """How many units of one `each` are under way at once."""
        self._slots = asyncio.Semaphore(operations.concurrency)
        self._gates: dict[tuple[object, ...], Gate] = {}
        self._batchers: dict[tuple[object, ...], Batcher] = {}
        self._in_flight: set[str] = set()
        self._budget, self._settled = asyncio.Lock(), News()
        self._calls: set[asyncio.Task[Event]] = set()

    async def close(self) -> None:
        """Wait for the replies that are on their way."""
        await asyncio.gather(*self._calls, return_exceptions=True)
        await self._clients.close()

    async def model(self, step: ModelStep) -> Event:
        model = step.call.model
        if (name := _provider_of(model)) not in self._gates:
            self._gates[name] = Gate(model, self._operations, self._journal.halted)
        gate = self._gates[name]
        if self._state.batches.holds(step.key, step.attempts + 1):  # An earlier process left it in a batch.
            event = await self._shielded(self._call_model(step, gate, self._in_a_batch, once=True))
            if event.type != "model.failed":
                return event
            step = replace(step, attempts=step.attempts + 1)
        if self._operations.batch and model.api in BATCH_APIS:
            return await self._shielded(self._call_model(step, gate, self._in_a_batch))
        async with gate.slots, self._slots:
            return await self._shielded(self._call_model(step, gate, self._by_itself))

    async def service(self, step: HttpStep) -> Event:
        async with self._slots:
            return await self._shielded(self._call_service(step))

    def _shielded(self, call: Coroutine[Any, Any, Event]) -> asyncio.Future[Event]:
        """So that a reply is logged even if the study cancels the lane that asked for it."""
        self._calls.add(task := asyncio.create_task(call))
        task.add_done_callback(self._calls.discard)
        return asyncio.shield(task)

    async def _call_model(self, step: ModelStep, gate: Gate, attempt: _Attempt, once: bool = False) -> Event:
        retries, number = Retries(step, gate, self._journal, self._operations), step.attempts
        while not self._journal.halted.is_set():
            number += 1
            try:
                type, data = await attempt(step, number, gate, retries)
            finally:
                self._in_flight.discard(step.key)
                self._settled.tell()
            event = await self._journal.append(step, type, data)
            if type != "model.failed" or once:
                return event
            await retries.wait()
        raise Halt

    async def _by_itself(self, step: ModelStep, number: int, gate: Gate, retries: Retries) -> _Outcome:
        if step.skipped:
            return "model.skipped", {}
        started = await gate.enter()
        try:
            if not await self._request(step, {"attempt": number, **step.call.intent}):
                return "model.skipped", {}
            gate.pace.sent(started, sent := monotonic())
            result = await self._clients.call_model(step.key, step.call)
            type, data = self._outcome(step.call, result, sent, gate)
            headers = result.headers if isinstance(result, Received) else dict[str, str]()
            if type == "model.failed":
                retries.note(data, headers, started)
            else:
                inputs = (data["input_tokens"] or 0) + (data["cache_write_tokens"] or 0)
                gate.pace.accepted(
                    started, monotonic(), allowances(headers), inputs, data["output_tokens"] or 0
                )
                gate.answered(started)
            return type, {"attempt": number, **data}
        finally:
            gate.leave(started)

    async def _in_a_batch(self, step: ModelStep, number: int, gate: Gate, retries: Retries) -> _Outcome:
        call, id, sent = step.call, attempt_id(step.key, number), monotonic()
        if (name := _provider_of(call.model)) not in self._batchers:
            self._batchers[name] = Batcher(self._journal, self._operations, self._clients, call)
        waiting = self._state.batches.waiting
        if id in waiting:
            self._in_flight.add(step.key)
            label = waiting[id]
            result = await self._batchers[name].result(id, label) if label else NOT_SUBMITTED
        elif await self._request(step, {"attempt": number, **call.intent, "batch": True}):
            result = await self._batchers[name].join(id, step.key, call)
        else:
            return "model.skipped", {}
        type, data = self._outcome(call, result, sent, gate, batch=True)
        if type == "model.failed":
            retries.note(data, {}, None)
        return type, {"attempt": number, **data}

    async def _request(self, step: ModelStep, request: dict[str, Any]) -> bool:
        """Log an attempt once the caps leave room for it. False if the call is to be skipped instead."""
        spend, caps, halted = self._state.spend, self._state.plan["operations"], self._journal.halted
        async with self._budget:
            # Attempts in flight usually cost less than they could, and some turn out to be free.
            while not step.skipped and (cap := spend.cap_in_the_way(request, caps)):
                if not self._in_flight:
                    reason = f"the next call could pass the cap operations.{cap} = {caps[cap]}"
                    if cap == "max_usd" and spend.unknown_usd:
                        reason += (
                            f". The cap counts ${spend.unknown_usd:.4f}, the most that they can have cost, "
                            "for attempts whose tokens the provider did not report"
                        )
                    self._journal.stop(cap, reason)
                await wait(halted, news=self._settled)
        if step.skipped:
            return False
        if halted.is_set():
            raise Halt
        self._in_flight.add(step.key)
        await self._journal.append(step, "model.requested", request)
        return True

    def _outcome(
        self, call: ModelCall, result: Received | Silence, sent: float, gate: Gate, *, batch: bool = False
    ) -> _Outcome:
        type, data = call.outcome(result, (monotonic() - sent) * 1000, self._clients.keys, batch)
        if type != "model.failed" and self._state.mixes("model.responded", data):
            self._journal.halt("service", f"the provider was turned away: {MIXED_SOURCES}")
            kept = {name: value for name, value in data.items() if name in ModelFailed.model_fields}
            return "model.failed", {**kept, "error": MIXED_SOURCES, "transient": False}
        if type != "model.failed":
            gate.replies += 1
            gate.cut_replies += type == "model.responded" and is_cut(data)
            if gate.replies == _FIRST_REPLIES:
                self._pause_if_cut(call.model, gate.cut_replies)
        return type, data

    def _pause_if_cut(self, model: Model, cut: int) -> None:
        if 2 * cut > _FIRST_REPLIES and "truncated" not in self._state.causes_of_pauses:
            self._journal.halt(
                "truncated",
                f"{cut} of the first {_FIRST_REPLIES} replies of {model.name} were cut short, "
                f"with max_tokens = {model.max_tokens}",
            )

    async def _call_service(self, step: HttpStep) -> Event:
        key, call, journal = step.key, step.call, self._journal
        route = self._clients.service_route(call.service)
        if self._state.simulated and not route.is_local:
            journal.stop("service", f"this ledger is simulated, so nothing is sent to {route.shown}")
        for tries in count(1):
            if journal.halted.is_set():
                break
            attempt = {"attempt": step.attempts + tries}
            await journal.append(step, "http.requested", {**attempt, "address": route.shown, **call.intent})
            sent = monotonic()
            result, latency_ms = await self._clients.call_service(call), (monotonic() - sent) * 1000
            type, data = http_outcome(result, latency_ms, self._clients.keys)
            if data.get("simulated") and self._state.mixes(type, data):  # It never reached the real service.
                type, data = http_outcome(Silence(MIXED_SOURCES, sent=False), latency_ms)
            problem = data.get("error") or f"HTTP {data['status']} from {route.shown}"
            event = await journal.append(step, type, {**attempt, **data})
            if problem == MIXED_SOURCES or data.get("status") in call.service.stop_statuses:
                journal.stop("service", f"the service refused {key}: {problem}")
            if call.settles(event):
                return event
            if tries > self._operations.retries:
                journal.stop("service", f"{key} failed {tries} times in a row, last with: {problem}")
            asked = retry_after(result.headers) if isinstance(result, Received) else None
            await wait(journal.halted, max(back_off(self._operations, tries), asked or 0))
        raise Halt


def _provider_of(model: Model) -> tuple[object, ...]:
    """Providers limit each model and key apart."""
    return model.name, model.api, model.base_url, model.key_env, model.api_version
