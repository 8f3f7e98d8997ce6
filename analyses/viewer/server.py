"""The viewer's server. It listens on loopback, and answers only a request that has its token."""

import secrets
import socket
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from ...ledger.log.verify import verify
from ...ledger.study.code import open_study
from ...schemas.errors import InputError
from .follower import following
from .pages import Pages
from .report import Report
from .sql_box import SqlBox

_HOSTS = (b"127.0.0.1", b"localhost")
_HEADERS = [
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-resource-policy", "same-origin"),
]


@contextmanager
def serve(
    ledger: Path, *, study: Path | None = None, trust_code: bool = False, port: int = 0
) -> Generator[str]:
    """Serve the ledger's pages meanwhile, and yield their address."""
    verify(ledger, until=1).require()
    # A study's code changes the working directory. It is opened at each use, since it may be amended.
    path = ledger.absolute()
    code = partial(open_study, path, study and study.absolute(), trust_code)
    code()
    token = secrets.token_hex(16)
    with ExitStack() as stack:
        listener = stack.enter_context(_listening(port))
        folder = Path(
            stack.enter_context(TemporaryDirectory(prefix="studyledger-", ignore_cleanup_errors=True))
        )
        sql_box = SqlBox(path, code, folder)
        stack.callback(sql_box.close)
        follower = stack.enter_context(following(path, when_loaded=sql_box.prepare))
        routes = Pages(follower, sql_box, Report(path, code, folder)).routes()
        config = uvicorn.Config(
            _guarded(Router([Mount(f"/{token}", routes=routes)]), token),
            headers=_HEADERS,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        finally:
            server.should_exit = True
            thread.join(3)


def _listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Choose another with --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _guarded(pages: ASGIApp, token: str) -> ASGIApp:
    """The token keeps out the machine's other users. The Host keeps out a site whose name leads to loopback.

    Any port passes, so that the viewer can be reached through a tunnel.
    """

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        host = dict(scope["headers"]).get(b"host", b"").partition(b":")[0]
        given = scope["path"].removeprefix("/").partition("/")[0]
        if host in _HOSTS and secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            return await pages(scope, receive, send)
        refusal = PlainTextResponse("Use the whole address that `studyledger view` printed.", 403)
        await refusal(scope, receive, send)

    return guard
