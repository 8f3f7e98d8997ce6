"""A stand-in model that speaks the Messages API.

A reply depends on the seed, the prompt and the step's key, never on the order of arrival. Without a key,
the number of times that the prompt was answered takes its place.
"""

import hashlib
import json
import threading
import time
from collections import Counter
from random import Random
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import BaseModel, Field, ValidationError

from ...schemas.catalog import first_mistake
from ...schemas.plan import Sandbox
from ..models.received import STEP_HEADER
from ..steps.signals import Blocked
from .replies import Respond, SimulatedCall, generic_reply
from .server import Request, Response

_FIRST_VERSION_WITHOUT_TEMPERATURE = "2026-10-21"
_CHARACTERS_PER_TOKEN = 4
_FAULTS = ((429, "rate_limit_error"), (500, "api_error"), (529, "overloaded_error"))
# Faults repeat when the sandbox restarts, so a longer streak could stop every resume at the same call.
_LONGEST_STREAK = 3


class _Block(BaseModel):
    text: str = ""


class _Turn(BaseModel):
    role: Literal["user", "assistant"]
    content: str | list[_Block]


class _Call(BaseModel):
    model: str
    max_tokens: int = Field(ge=1)
    messages: list[_Turn] = Field(min_length=1)
    system: str | list[_Block] = ""
    temperature: float | None = None
    stream: bool = False

    def prompt(self) -> str:
        parts = (self.system, *(turn.content for turn in self.messages))
        return "\n\n".join(
            part if isinstance(part, str) else "\n".join(block.text for block in part)
            for part in parts
            if part
        )


class StandIn:
    """The handler of POST /v1/messages. `respond` gets the first go at each prompt."""

    def __init__(self, settings: Sandbox, respond: Respond | None = None) -> None:
        self.requests = 0
        self._settings, self._own_reply = settings, respond
        self._lock = threading.Lock()
        self._answered = Counter[str]()
        self._streak = Counter[str]()

    def __call__(self, request: Request) -> Response | None:
        if (request.method, request.path) != ("POST", "/v1/messages"):
            return None
        with self._lock:
            self.requests += 1
            request_id = f"req_sandbox_{self.requests:08d}"
        if self._settings.latency_ms:
            time.sleep(self._settings.latency_ms / 1000)
        try:
            call = _Call.model_validate_json(request.body)
        except ValidationError as error:
            return _error(request_id, first_mistake(error))
        version = request.headers.get("anthropic-version")
        if not version:
            return _error(request_id, "anthropic-version: header is required")
        if call.temperature is not None and version >= _FIRST_VERSION_WITHOUT_TEMPERATURE:
            return _error(request_id, f"temperature: not supported with anthropic-version {version}")
        return self._respond(call, unquote(request.headers.get(STEP_HEADER, "")), request_id)

    def _respond(self, call: _Call, step: str, request_id: str) -> Response:
        prompt = call.prompt()
        seed, fault = self._take_turn(prompt, step)
        if fault:
            return _error(request_id, "A simulated fault", *fault)
        try:
            text = self._text(SimulatedCall(prompt, step, call.model, Random(seed)))
        except Blocked as block:
            if block.cause != "refusal":
                return _error(request_id, "Output blocked by content filtering policy")
            text = None
        message = _message(call, len(prompt), text, seed)
        if call.stream:
            return Response(
                200, _stream(message), {"request-id": request_id, "content-type": "text/event-stream"}
            )
        return Response(200, message, {"request-id": request_id})

    def _take_turn(self, prompt: str, step: str) -> tuple[str, tuple[int, str] | None]:
        """The seed of this reply, and the fault that this attempt gets instead, if any."""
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

    def _text(self, call: SimulatedCall) -> str:
        for cause, pieces in (("content_filter", self._settings.block), ("refusal", self._settings.refuse)):
            if any(piece in call.prompt for piece in pieces):
                raise Blocked(cause)
        text = self._own_reply(call) if self._own_reply else None
        return generic_reply(call) if text is None else text


def _error(request_id: str, message: str, status: int = 400, kind: str = "invalid_request_error") -> Response:
    body = {"type": "error", "error": {"type": kind, "message": message}, "request_id": request_id}
    return Response(status, body, {"request-id": request_id})


def _message(call: _Call, prompt_length: int, text: str | None, seed: str) -> dict[str, Any]:
    """The body of a reply. No text is a refusal."""
    kept = (text or "")[: call.max_tokens * _CHARACTERS_PER_TOKEN]
    return {
        "id": "msg_sandbox_" + hashlib.sha256(seed.encode()).hexdigest()[:20],
        "type": "message",
        "role": "assistant",
        "model": call.model,
        "content": [{"type": "text", "text": kept}] if kept else [],
        "stop_reason": "refusal" if text is None else "end_turn" if kept == text else "max_tokens",
        "stop_sequence": None,
        "stop_details": {"type": "refusal", "category": None, "explanation": None} if text is None else None,
        "usage": {
            "input_tokens": -(-prompt_length // _CHARACTERS_PER_TOKEN),
            "output_tokens": -(-len(kept) // _CHARACTERS_PER_TOKEN),
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
        },
    }


def _stream(message: dict[str, Any]) -> bytes:
    """The same reply as server-sent events."""
    ending = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
    events: list[dict[str, Any]] = [
        {"type": "message_start", "message": {**message, **dict.fromkeys(ending), "content": []}}
    ]
    for block in message["content"]:
        events += [
            {"type": "content_block_start", "index": 0, "content_block": {**block, "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {**block, "type": "text_delta"}},
            {"type": "content_block_stop", "index": 0},
        ]
    events += [
        {"type": "message_delta", "delta": ending, "usage": message["usage"]},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()
