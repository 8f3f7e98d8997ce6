"""A stand-in model that speaks all four wire formats.

A reply depends on the seed, the prompt and the step's key, never on the order of arrival. Without a key,
the number of times that the prompt was answered takes its place.
"""

import hashlib
import json
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from random import Random
from typing import Any
from urllib.parse import unquote

import orjson

from ...schemas.messages import Json
from ...schemas.plan import Sandbox
from ..models.received import STEP_HEADER
from ..models.turns import Turn, request_turns
from ..steps.signals import Blocked
from .dialects import dialect_at
from .dialects.dialect import Dialect, RequestSettings
from .replies import Respond, Said, SimulatedCall
from .server import Request, Response
from .writing import empty_reply, generic, write

_FAULTS = (429, 500, 529)
# Faults repeat when the sandbox restarts, so a longer streak could stop every resume at the same call.
_LONGEST_STREAK = 3


class StandIn:
    """The handler of model calls. `respond` gets the first go at each prompt."""

    def __init__(self, settings: Sandbox, respond: Respond | None = None) -> None:
        self.requests = 0
        self._settings, self._own_reply = settings, respond
        self._lock = threading.Lock()
        self._answered = Counter[str]()
        self._streak = Counter[str]()

    def __call__(self, request: Request) -> Response | None:
        if request.method != "POST" or not (dialect := dialect_at(request.path)):
            return None
        with self._lock:
            self.requests += 1
            headers = {dialect.request_id_header: f"req_sandbox_{self.requests:08d}"}
        if self._settings.latency_ms:
            time.sleep(self._settings.latency_ms / 1000)
        try:
            wanted, turns = _read(dialect, request)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            mistake = f"{error.args[0]}: Field required" if isinstance(error, KeyError) else str(error)
            return Response(400, dialect.error(400, mistake), headers)
        status, body = self._respond(dialect, wanted, turns, unquote(request.headers.get(STEP_HEADER, "")))
        if status == 200 and wanted.stream:
            stream = _as_stream(dialect.events(body), dialect.last_event)
            return Response(200, stream, {**headers, "content-type": "text/event-stream"})
        return Response(status, body, headers)

    def _respond(
        self, dialect: Dialect, wanted: RequestSettings, turns: list[Turn], step: str
    ) -> tuple[int, Json]:
        messages = [_as_message(turn, dialect) for turn in turns]
        prompt = "\n\n".join(message["content"] for message in messages if message["content"])
        seed, fault = self._take_turn(prompt, step)
        if fault:
            return fault, dialect.error(fault, "A simulated fault")
        asked: dict[str, Any] = {"messages": messages, "schema": wanted.schema, "tools": wanted.tools}
        call = SimulatedCall(prompt, step, wanted.model, Random(seed), **asked)
        id = "sandbox_" + hashlib.sha256(seed.encode()).hexdigest()[:20]
        try:
            return dialect.reply(write(self._say(call), call, wanted, id))
        except Blocked as block:
            ending = "refusal" if block.cause == "refusal" else "content_filter"
            return dialect.reply(replace(empty_reply(call, id), ending=ending))

    def _take_turn(self, prompt: str, step: str) -> tuple[str, int | None]:
        """The seed of this reply, and the status of the fault that this attempt gets instead, if any."""
        call = hashlib.sha256(f"{self._settings.seed}/{step}/{prompt}".encode()).hexdigest()
        rate = self._settings.fault_rate
        with self._lock:
            seed, streak = f"{call}/{self._answered[call]}", self._streak.pop(call, 0)
            if rate == 1 or (rate and streak < _LONGEST_STREAK):
                random = Random(f"{seed}/fault/{streak}")
                if random.random() < rate:
                    self._streak[call] = streak + 1
                    return seed, random.choice(_FAULTS)
            if not step:
                self._answered[call] += 1
        return seed, None

    def _say(self, call: SimulatedCall) -> Said:
        for cause, pieces in (("content_filter", self._settings.block), ("refusal", self._settings.refuse)):
            if any(piece in call.prompt for piece in pieces):
                raise Blocked(cause)
        said = self._own_reply(call) if self._own_reply else None
        return generic(call) if said is None else said


def _read(dialect: Dialect, request: Request) -> tuple[RequestSettings, list[Turn]]:
    body = orjson.loads(request.body)
    if not body[dialect.wire.conversation]:
        raise ValueError(f"{dialect.wire.conversation}: at least one is required")
    wanted = dialect.wanted(request, body)
    if wanted.max_tokens is not None and wanted.max_tokens < 1:
        raise ValueError("the token limit must be at least 1")
    return wanted, request_turns(body)


def _as_message(turn: Turn, dialect: Dialect) -> dict[str, str]:
    readers = {"text": str, "tool result": dialect.tool_result}
    texts = [readers[part.kind](part.text) for part in turn.parts if part.kind in readers]
    has_result = any(part.kind == "tool result" for part in turn.parts)
    return {"role": "tool" if has_result else turn.role, "content": "\n".join(texts)}


def _as_stream(events: Iterable[Json], last: str) -> bytes:
    lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}" for e in events]
    return "".join(f"{line}\n\n" for line in [*lines, *([f"data: {last}"] if last else [])]).encode()
