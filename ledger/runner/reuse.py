"""Derived ledgers: the outcomes of an earlier ledger, taken over wherever key and request are the same."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from ...schemas.errors import InputError
from ..log.format import Event
from ..steps.history import History
from ..steps.performer import HttpStep, ModelStep, WorkStep
from ..steps.signals import Halt
from ..steps.state import REQUESTS
from .journal import Journal

RECEIVED = ("status", "latency_ms", "simulated", "headers", "response", "response_base64")
"""The fields of a model's outcome that came from the provider. The others are read from them again."""
_NOT_THE_REQUEST = ("attempt", "ceiling_usd", "address", "reused", "texts", "continues")


def same_request(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether two logged requests ask for the same. Only the order of the body's own fields may differ."""

    def spelled(name: str, value: Any) -> Any:
        if name == "request" and isinstance(value, dict):
            return {field: orjson.dumps(inner) for field, inner in value.items()}  # pyright: ignore[reportUnknownVariableType]
        return orjson.dumps(value)

    names = old.keys() & new.keys() - set(_NOT_THE_REQUEST)
    same_format = old.get("api", "anthropic") == new.get("api", "anthropic")
    return same_format and all(spelled(name, old[name]) == spelled(name, new[name]) for name in names)


class Earlier:
    def __init__(self, path: Path, history: History, source: "Earlier | None" = None) -> None:
        """`source` is the ledger that this one is derived from, for the steps that this one did not reach."""
        self.path, self.history, self._source = path, history, source
        self._steps: dict[tuple[str, str], list[int]] = {}
        for step, offsets in history.steps():
            if step[0] in ("model.", "http.", "work."):
                self._steps.setdefault(step, []).extend(offsets)
        self._effects: set[bytes] = {_effect(event.data) for event in self._requests_with_effects()}
        self._effects.update(source._effects if source else ())
        self._reusing = 0

    @property
    def effects(self) -> int:
        return max(len(self._effects), (self.history.state.derived or {}).get("effects", 0))

    def events(self, family: str, key: str) -> list[Event]:
        if self._source and (family, key) not in self._steps:
            return self._source.events(family, key)
        return [self.history.step_at(offset) for offset in self._steps.get((family, key), ())]

    def model_outcome(self, key: str, intent: Mapping[str, Any]) -> Event | None:
        """The reply or the block that this very request got."""
        events = self.events("model.", key)
        if events and events[0].type == "model.requested" and same_request(events[0].data, intent):
            return next(
                (event for event in events if event.type in ("model.responded", "model.blocked")), None
            )
        return None

    async def reuse(self, step: ModelStep | HttpStep | WorkStep, journal: Journal) -> Event | None:
        """Log the earlier outcome of a step as this ledger's. None if the step has to be performed."""
        if isinstance(step, ModelStep):
            return await self._reuse_model(step, journal)
        is_http = isinstance(step, HttpStep)
        intent = step.call.intent if is_http else {"given": step.given}
        events = self.events("http." if is_http else "work.", step.key)
        requests = [event for event in events if event.type in REQUESTS]
        if requests and same_request(requests[0].data, intent):
            end = events[-1]
            if end.type in REQUESTS:  # The earlier process died, and nobody knows what came of it.
                end = end._replace(type=f"{end.type.partition('.')[0]}.interrupted", data={"attempt": 1})
            first = end._replace(data={**end.data, "attempt": step.attempts + 1})
            if step.call.settles(first) if is_http else end.type != "work.failed":
                return await self._log(step, journal, requests[-1].type, requests[-1].data, first)
        elif is_http and step.call.method != "GET":
            forgotten = self.effects > len(self._effects)
            if requests or forgotten or _effect(intent) in self._effects:
                journal.fail(
                    InputError(
                        f"{step.key} differs from a request that may have had an effect when "
                        f"{self.path.name} "
                        "was run. It is not sent again. Keep that request and its key, or start a new study"
                    )
                )
                raise Halt
        return None

    async def _reuse_model(self, step: ModelStep, journal: Journal) -> Event | None:
        if old := self.model_outcome(step.key, step.call.intent):
            received = {name: old.data[name] for name in RECEIVED}
            type, reading = step.call.read(received)
            if type != "model.failed":
                outcome = old._replace(type=type, data={**reading, **received, "cost_usd": 0.0})
                return await self._log(step, journal, "model.requested", step.call.intent, outcome)
        elif any(event.type == "model.skipped" for event in self.events("model.", step.key)):
            # The block that it was skipped for is probably being reused just now.
            await asyncio.sleep(0.01)
            while self._reusing and not step.skipped:
                await asyncio.sleep(0.01)
            if step.skipped:
                return await journal.append(step, "model.skipped", {})
        return None

    async def _log(
        self,
        step: ModelStep | HttpStep | WorkStep,
        journal: Journal,
        type: str,
        request: Mapping[str, Any],
        end: Event,
    ) -> Event:
        marks = {"attempt": step.attempts + 1, "reused": end.seq}
        self._reusing += 1
        try:  # Both go to disk together.
            _, outcome = await asyncio.gather(
                journal.append(step, type, {**marks, **request} | marks),
                journal.append(step, end.type, {**marks, **end.data} | marks),
            )
        finally:
            self._reusing -= 1
        return outcome

    def _requests_with_effects(self) -> Iterator[Event]:
        for family, key in self._steps:
            if (
                family == "http."
                and (first := self.events(family, key)[0]).data.get("method", "GET") != "GET"
            ):
                yield first


def _effect(request: Mapping[str, Any]) -> bytes:
    return orjson.dumps([request["method"], request["path"], request["request"]], option=orjson.OPT_SORT_KEYS)
