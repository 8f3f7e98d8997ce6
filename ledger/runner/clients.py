"""The addresses, keys and connections of a live run. Each method makes exactly one attempt."""

import os
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from typing import NamedTuple
from urllib.parse import quote

import orjson

from ...schemas.errors import InputError
from ...schemas.models import Model
from ...schemas.plan import Plan
from ..models.batches import BATCH_APIS
from ..models.calls import STREAMED_ABOVE, ModelCall
from ..models.endpoints import Endpoint, endpoint_of
from ..models.formats import wire_format
from ..models.keys import known_keys, read_key
from ..models.received import MAX_BODY_BYTES, STEP_HEADER, Received, Silence, is_loopback
from ..models.transport import OutgoingRequest, ReplyLimits, Transport, check_proxy
from ..steps.http import HttpCall, Service
from .consent import Consent, planned_endpoints

SANDBOX_KEY = "dummy-key-for-the-sandbox"
_UNREAD_VARIABLES = (
    "ANTHROPIC_CUSTOM_HEADERS",
    "OPENAI_CUSTOM_HEADERS",
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
)
_LONGEST_STREAM_SECONDS = 3600
"""A stream is given this long, and one more second for each token that it may hold."""


class Route(NamedTuple):
    """The way to one server."""

    api: str
    address: str
    shown: str
    """The address without anything that could be a key."""
    headers: Mapping[str, str]
    is_local: bool


class Clients:
    """With a `sandbox` address, every request goes there with a dummy key."""

    def __init__(self, plan: Plan, sandbox: str | None, consent: Consent | None = None) -> None:
        self.sandbox, self.keys = sandbox, set(known_keys(plan))
        self._operations, self._consent = plan.operations, consent or Consent()
        self._transport = Transport(connect_seconds=plan.operations.timeout_seconds / 2)
        self._routes: dict[object, Route] = {}
        self._headers = {
            "content-type": "application/json",
            "user-agent": f"studyledger/{version('studyledger')}",
        }
        routes = [self.model_route(model) for model in plan.called_models()]
        self.address = ", ".join(dict.fromkeys(route.shown for route in routes))

    async def close(self) -> None:
        await self._transport.close()

    def model_route(self, model: Model) -> Route:
        name = model.api, model.base_url, model.key_env
        if name not in self._routes:
            wire = wire_format(model.api)
            if self.sandbox:
                endpoint = Endpoint(self.sandbox + wire.prefix, "")
            else:
                endpoint = endpoint_of(model, self._operations)
            self._routes[name] = self._route(model.api, endpoint, wire.key_headers)
        return self._routes[name]

    def service_route(self, service: Service) -> Route:
        name = service.base_url, service.key_env, service.header, service.template
        if name not in self._routes:
            if (address := self.sandbox or service.base_url) is None:
                raise InputError("The plan gives no address for the service that the study calls.")
            self._routes[name] = self._route(
                "service",
                Endpoint(address.rstrip("/"), service.key_env or None),
                lambda key: {service.header: service.template.replace("{key}", key)},
            )
        return self._routes[name]

    async def call_model(self, key: str, call: ModelCall) -> Received | Silence:
        route, headers = self.model_route(call.model), call.headers
        if route.is_local:  # The sandbox seeds on the step, so that a resumed run gets the same replies.
            headers = {**headers, STEP_HEADER: quote(key)}
        request = OutgoingRequest("POST", call.path, headers, orjson.dumps(call.intent["request"]))
        return await self.send(route, request, self._patience(call))

    async def call_service(self, call: HttpCall) -> Received | Silence:
        request = OutgoingRequest(
            call.method, call.path, {}, None if call.body is None else orjson.dumps(call.body)
        )
        return await self.send(
            self.service_route(call.service), request, ReplyLimits(self._operations.timeout_seconds)
        )

    async def send(self, route: Route, request: OutgoingRequest, patience: ReplyLimits) -> Received | Silence:
        """The request's `url` is what follows the route's address."""
        method, path, headers, body = request
        whole = OutgoingRequest(method, route.address + path, {**route.headers, **headers}, body)
        return await self._transport.send(route.api, route.address, whole, patience)

    def _patience(self, call: ModelCall) -> ReplyLimits:
        seconds, tokens = self._operations.timeout_seconds, call.model.max_tokens
        if not call.streams:
            return ReplyLimits(seconds)
        if call.model.api != "anthropic":  # The others send nothing while the model thinks.
            seconds *= max(1, tokens / STREAMED_ABOVE)
        return ReplyLimits(seconds, _LONGEST_STREAM_SECONDS + tokens, 8 * MAX_BODY_BYTES)

    def _route(self, api: str, endpoint: Endpoint, key_headers: Callable[[str], dict[str, str]]) -> Route:
        headers = self._headers
        if not self.sandbox:
            self._consent.require([endpoint])
        if endpoint.key_variable is not None:
            self.keys.add(key := SANDBOX_KEY if self.sandbox else read_key(endpoint.key_variable))
            headers = headers | key_headers(key)
        self.keys.update(endpoint.hidden_parts)
        self._transport.prepare(api, endpoint.address)
        return Route(api, endpoint.address, endpoint.shown, headers, is_loopback(endpoint.address))


def check_connections(plan: Plan) -> None:
    """Raise `InputError` unless each key is set, and each address can be reached through any proxy."""
    endpoints = planned_endpoints(plan)
    for endpoint in endpoints:
        check_proxy(endpoint.address)
    for variable in (*(endpoint.key_variable for endpoint in endpoints), *plan.key_variables()):
        if variable:
            read_key(variable)


def notices(plan: Plan, sandbox: bool) -> Iterator[str]:
    for name in filter(os.environ.get, () if sandbox else _UNREAD_VARIABLES):
        yield f"{name} is ignored: a run sends only what its ledger shows."
    for name in dict.fromkeys(() if sandbox else (each.key_variable for each in planned_endpoints(plan))):
        if name and len(read_key(name)) < 8:
            yield f"The key in {name} is short enough to be a dummy, so it is logged if a reply quotes it."
    for model in dict.fromkeys(plan.called_models() if plan.operations.batch else ()):
        if model.api not in BATCH_APIS:
            yield f"{model.name} is called one call at a time, at the full price: {model.api} is not batched."
