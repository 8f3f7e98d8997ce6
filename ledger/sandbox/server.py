"""A small threaded HTTP server on loopback, for the simulated services."""

import sys
import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import orjson

from ...schemas.errors import InputError
from ..models.received import SANDBOX_HEADER


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    """With names in lower case."""
    body: bytes


@dataclass(frozen=True)
class Response:
    status: int
    body: Any
    """Bytes are sent as they are, anything else as JSON."""
    headers: Mapping[str, str] = field(default_factory=dict[str, str])


Handler = Callable[[Request], Response | None]
"""Called on a thread. None passes the request on to the next handler."""


_MISSING = Response(404, {"type": "error", "error": {"type": "not_found_error", "message": "Not found"}})


def answer(handlers: Iterable[Handler], request: Request) -> tuple[int, dict[str, str], bytes]:
    """The status, headers and body from the first handler that takes the request."""
    response = next(filter(None, (handler(request) for handler in handlers)), _MISSING)
    body = response.body if isinstance(response.body, bytes) else orjson.dumps(response.body)
    headers = {"content-type": "application/json", "content-length": str(len(body))}
    return response.status, headers | {name.lower(): value for name, value in response.headers.items()}, body


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A client may be killed at any time.
            super().handle_error(request, client_address)


@contextmanager
def serve(*handlers: Handler, port: int = 0, marked: bool = True) -> Generator[str]:
    """Serve until the block ends, and yield the address. Marked replies make a ledger simulated."""

    class Connection(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        wbufsize = -1

        def respond(self) -> None:
            url = urlsplit(self.path)
            headers = {name.lower(): value for name, value in self.headers.items()}
            length = int(headers.get("content-length", 0))
            if len(content := self.rfile.read(length)) < length:
                raise ConnectionAbortedError
            request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, content)
            status, sent, body = answer(handlers, request)
            self.send_response_only(status)
            for name, value in (sent | {SANDBOX_HEADER: "1"} if marked else sent).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    try:
        server = _Server(("127.0.0.1", port), Connection)
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Choose another.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
