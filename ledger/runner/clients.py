"""The connections of a live run. Each method makes exactly one attempt."""

import asyncio
import os
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from typing import Any
from urllib.parse import quote

import anthropic
import httpx2

from ...schemas.base import split_address
from ...schemas.errors import InputError
from ...schemas.plan import Operations
from ..models.received import STEP_HEADER, Received, Silence, is_loopback, plain_address, silence_of
from ..steps.http import HttpCall, Service

SANDBOX_KEY = "dummy-key-for-the-sandbox"


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(
            f"The environment variable {variable} is not set. Set it to the key, or use --sandbox."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The environment variable {variable} holds characters that no key has.")
    return key


def provider_address(operations: Operations) -> str:
    address = operations.base_url or os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    try:
        split_address(address)
    except ValueError as error:
        raise InputError(f"ANTHROPIC_BASE_URL is not valid: {error}.") from None
    return address


def _route(address: str) -> dict[str, Any]:
    """Loopback goes through no proxy, and plain HTTP is spared the loading of certificates."""
    return {"trust_env": not is_loopback(address), "verify": not address.startswith("http://")}


class Clients:
    """With a `sandbox` address, every request goes there with a dummy key."""

    def __init__(self, operations: Operations, sandbox: str | None) -> None:
        self._sandbox, self._timeout = sandbox, operations.timeout_seconds
        base_url = sandbox or provider_address(operations)
        self.address = plain_address(base_url)
        self._local = is_loopback(base_url)
        key = self._key("ANTHROPIC_API_KEY")
        self.keys = {key}
        self._closing, self._web = AsyncExitStack(), dict[str, Any]()
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=operations.concurrency)
        self._sdk = anthropic.AsyncAnthropic(
            api_key=key,
            base_url=base_url,
            max_retries=0,  # The SDK's own retries would not be logged.
            timeout=None,
            open_telemetry=False,
            http_client=httpx2.AsyncClient(limits=limits, **_route(base_url)),
        )
        self._closing.push_async_callback(self._sdk.close)
        self._messages = f"{base_url.rstrip('/')}/v1/messages"  # or the SDK joins it for every call

    async def close(self) -> None:
        await self._closing.aclose()

    async def call_model(self, key: str, intent: dict[str, Any]) -> Received | Silence:
        headers = {"anthropic-version": intent["api_version"]}
        if self._local:  # The sandbox seeds on the step, so that a resumed run gets the same replies.
            headers[STEP_HEADER] = quote(key)
        # `post` sends the logged body as it is. `messages.create` takes no temperature.
        sending = self._sdk.post(
            self._messages, cast_to=httpx2.Response, body=intent["request"], options={"headers": headers}
        )
        try:
            return await self._receive(sending)
        except anthropic.APIStatusError as error:
            return Received(error.status_code, error.response.headers, error.response.content)
        except anthropic.APIConnectionError as error:
            return silence_of(error.__cause__ or error)

    def service_address(self, service: Service) -> str:
        address = self._sandbox or service.base_url
        if address is None:
            raise InputError("The plan gives no address for the service that the study calls.")
        return address.rstrip("/")

    def service_headers(self, service: Service) -> dict[str, str]:
        if not service.key_env:
            return {}
        self.keys.add(key := self._key(service.key_env))
        return {service.header: service.template.replace("{key}", key)}

    async def call_service(self, call: HttpCall, headers: dict[str, str]) -> Received | Silence:
        import httpx

        address = self.service_address(call.service)
        if address not in self._web:
            # A fresh connection each time: one that the service has closed would make an outcome unknown.
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
            timeout = httpx.Timeout(None, connect=self._timeout / 2)
            self._web[address] = httpx.AsyncClient(timeout=timeout, limits=limits, **_route(address))
            self._closing.push_async_callback(self._web[address].aclose)
        url = address + call.path
        try:
            return await self._receive(
                self._web[address].request(call.method, url, json=call.body, headers=headers)
            )
        except httpx.HTTPError as error:
            return silence_of(error)

    async def _receive(self, sending: Awaitable[Any]) -> Received | Silence:
        try:
            async with asyncio.timeout(self._timeout):
                response = await sending
        except TimeoutError:
            return Silence(f"no reply within {self._timeout:g} s")
        return Received(response.status_code, response.headers, response.content)

    def _key(self, variable: str) -> str:
        return SANDBOX_KEY if self._sandbox else read_key(variable)
