"""Sending one request and receiving its reply. Nothing here retries, or logs."""

import os
import ssl
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from time import monotonic
from typing import Any, NamedTuple
from urllib.request import getproxies

import httpx2

from ...schemas.errors import InputError
from .deadlines import Deadlines
from .received import MAX_BODY_BYTES, Received, Silence, is_loopback, silence_of

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_url = lru_cache(maxsize=256)(httpx2.URL)


class OutgoingRequest(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes | None = None


class ReplyLimits(NamedTuple):
    """How long and how much to wait for."""

    seconds: float
    """For the whole reply, or else, if `flowing_seconds` is set, for each piece of it."""
    flowing_seconds: float = 0
    """For how long a reply may go on coming in pieces."""
    max_bytes: float = MAX_BODY_BYTES


class _Connection:
    """A client that serves one request at a time. A shared pool gets slower with each request in flight."""

    library: Any = httpx2
    keeps_alive = True

    def __init__(self, address: str, connect_seconds: float) -> None:
        self._client = self.library.AsyncClient(
            timeout=self.library.Timeout(None, connect=connect_seconds),
            limits=self.library.Limits(max_keepalive_connections=int(self.keeps_alive)),
            trust_env=not is_loopback(address),  # Loopback goes through no proxy.
            verify=_certificates(self.library, needed=not address.startswith("http://")),
        )

    async def open(self, request: OutgoingRequest) -> Any:
        """The response, with its body unread."""
        built = httpx2.Request(
            request.method, _url(request.url), headers=request.headers, content=request.body
        )
        return await self._client.send(built, stream=True)

    async def close(self) -> None:
        await self._client.aclose()


class _AnthropicConnection(_Connection):
    def __init__(self, address: str, connect_seconds: float) -> None:
        import anthropic

        super().__init__(address, connect_seconds)
        # The SDK would add the headers in this variable, and the ledger would not show them.
        lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").split("\n")
        unwanted = {"Authorization", *(line.partition(":")[0].strip() for line in lines if ":" in line)}
        self._sdk = anthropic.AsyncAnthropic(
            api_key="unused",  # Without one it would look for credentials. Each request brings its own.
            base_url=address,
            default_headers=dict.fromkeys(unwanted, anthropic.omit),  # pyright: ignore[reportArgumentType]
            max_retries=0,  # The SDK's own retries would not be logged.
            timeout=self._client.timeout,
            open_telemetry=False,
            http_client=self._client,
        )

    async def open(self, request: OutgoingRequest) -> Any:
        import anthropic

        # `post` sends the logged body as it is. `messages.create` takes no temperature.
        given: dict[str, Any] = {"content": request.body} if request.method == "POST" else {}
        send: Callable[..., Awaitable[Any]] = getattr(self._sdk, request.method.lower())
        options = {"headers": request.headers}
        try:
            return await send(request.url, cast_to=httpx2.Response, options=options, stream=True, **given)
        except anthropic.APIStatusError as error:
            return error.response


class _ServiceConnection(_Connection):
    keeps_alive = False  # A connection that the service has closed would make an outcome unknown.

    def __init__(self, address: str, connect_seconds: float) -> None:
        import httpx

        self.library = httpx
        super().__init__(address, connect_seconds)

    async def open(self, request: OutgoingRequest) -> Any:
        method, url, headers, body = request
        built = self._client.build_request(method, url, headers=headers, content=body)
        return await self._client.send(built, stream=True)


_CONNECTIONS = {"anthropic": _AnthropicConnection, "service": _ServiceConnection}


class Transport:
    def __init__(self, connect_seconds: float) -> None:
        self._connect_seconds, self._deadlines = connect_seconds, Deadlines()
        self._idle = defaultdict[tuple[str, str], list[_Connection]](list)

    def prepare(self, api: str, address: str) -> None:
        """Do the slow part of a first request, such as importing an SDK."""
        if not self._idle[api, address]:
            self._idle[api, address].append(self._connection(api, address))

    async def send(
        self, api: str, address: str, request: OutgoingRequest, patience: ReplyLimits
    ) -> Received | Silence:
        """`api` is a wire format, or "service". A reply that breaks off is returned as far as it came."""
        idle = self._idle[api, address]
        connection = idle.pop() if idle else self._connection(api, address)
        response, pieces, size, ending = None, list[bytes](), 0, None
        flows_until = monotonic() + patience.flowing_seconds
        try:
            async with self._deadlines.after(patience.seconds) as renew:
                response = await connection.open(request)
                async for piece in response.aiter_bytes():
                    pieces.append(piece)
                    if (size := size + len(piece)) > patience.max_bytes:
                        ending = Silence(f"the reply is longer than {patience.max_bytes / 2**20:.0f} MiB")
                        break
                    if monotonic() < flows_until:
                        renew(patience.seconds)
        except TimeoutError:
            ending = Silence(f"no {'more of the ' * bool(pieces)}reply within {patience.seconds:g} s")
        except Exception as error:  # Four libraries and their proxies each have errors of their own.
            ending = silence_of(_first_cause(error))
        finally:
            if response is not None and not response.is_closed:
                with suppress(Exception):
                    await response.aclose()
            idle.append(connection)
        if ending and not (pieces and (patience.flowing_seconds or size > patience.max_bytes)):
            return ending
        assert response is not None
        headers = dict(response.headers.items())
        return Received(response.status_code, headers, b"".join(pieces), ending.error if ending else "")

    async def close(self) -> None:
        for connections in self._idle.values():
            while connections:
                await connections.pop().close()

    def _connection(self, api: str, address: str) -> _Connection:
        check_proxy(address)
        return _CONNECTIONS.get(api, _Connection)(address, self._connect_seconds)


def check_proxy(address: str) -> None:
    """Raise `InputError` if the environment names a proxy that the client for `address` cannot use."""
    proxies = getproxies()
    if is_loopback(address) or "*" in map(str.strip, proxies.get("no", "").split(",")):
        return
    for scheme, proxy in proxies.items():
        if scheme in ("http", "https", "all"):
            with suppress(httpx2.InvalidURL):
                if httpx2.URL(proxy if "://" in proxy else f"http://{proxy}").scheme in _PROXY_SCHEMES:
                    continue
            raise InputError(
                f"{scheme.upper()}_PROXY cannot be used. "
                "Give an address that starts with http://, https://, socks5:// or socks5h://, or unset it."
            )


def _first_cause(error: BaseException) -> BaseException:
    """The HTTP library's error, where the SDK has wrapped it."""
    return (error.__cause__ or error) if type(error).__module__.startswith("anthropic") else error


def _certificates(library: Any, *, needed: bool) -> ssl.SSLContext:
    """Loading them is slow, so it is done once, and not at all for plain HTTP that needs no proxy."""
    return _context(library, needed or any(each.startswith("https:") for each in getproxies().values()))


@cache
def _context(library: Any, with_certificates: bool) -> ssl.SSLContext:
    return library.create_ssl_context() if with_certificates else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
