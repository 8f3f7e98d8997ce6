"""Model calls without a run: built, answered by a handler or by given bytes, and read back."""

import json
from types import SimpleNamespace

from pydantic import BaseModel, Field

from studyledger.ledger import Model, StandIn
from studyledger.ledger.log.values import check_exact
from studyledger.ledger.models.calls import build_call, wire_versions
from studyledger.ledger.models.received import Received
from studyledger.ledger.sandbox.server import Request
from studyledger.schemas.catalog import EVENTS, misfit
from studyledger.schemas.plan import Sandbox

APIS = ("anthropic", "openai-chat", "openai-responses", "gemini")
NUMBERS = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
    "required": ["a", "b"],
    "additionalProperties": False,
}
ADD = {"name": "add", "description": "Adds two numbers.", "parameters": NUMBERS}


class Rating(BaseModel):
    score: int = Field(ge=1, le=7)
    reason: str


def model(api, **settings):
    given = {"max_tokens": 100, "temperature": None, "input_usd_per_million": 2, "output_usd_per_million": 10}
    return Model(**{"name": "m", "api": api, **given, **settings})


def call(api, prompt="Hello", *, system=None, schema=None, tools=None, **settings):
    asked = model(api, **settings)
    return build_call(asked, wire_versions([asked]), prompt, system=system, schema=schema, tools=tools)


def outcome(call, body, status=200, headers=None, ending="", batch=False):
    """The outcome as the log gives it back, after the checks that the writer and the audit make."""
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    type, data = call.outcome(Received(status, headers or {}, raw, ending), 1.0, batch=batch)
    check_exact(data := {"attempt": 1, **data})
    assert misfit(EVENTS[type], data) is None
    again, reading = call.read(data)
    assert (again, reading) == (type, {name: data[name] for name in reading})
    return SimpleNamespace(type=type, data=data, seq=7)


def simulated(call, respond=None, **sandbox):
    request = Request("POST", call.path, {}, call.headers, json.dumps(call.intent["request"]).encode())
    return StandIn(Sandbox(**sandbox), respond)(request)


def answered(call, respond=None, **sandbox):
    response = simulated(call, respond, **sandbox)
    return outcome(call, response.body, response.status, response.headers)


def reply(call, respond=None):
    event = answered(call, respond)
    assert event.type == "model.responded", event.data
    return call.reply(event)
