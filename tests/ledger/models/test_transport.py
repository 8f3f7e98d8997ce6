"""One attempt over a real socket, through each of the three libraries."""

import asyncio
import threading
import time

import pytest
from support.sockets import STREAM, accept_socks, chunk, raw_server, read_request

from studyledger.ledger.models.received import Silence
from studyledger.ledger.models.transport import OutgoingRequest, ReplyLimits, Transport, check_proxy
from studyledger.schemas import InputError

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}"
each_library = pytest.mark.parametrize("api", ["anthropic", "openai-chat", "service"])


def send(api, address, patience=None, beside=None, headers=None):
    async def attempt():
        transport = Transport(connect_seconds=30)
        transport.prepare(api, address)
        request = OutgoingRequest("POST", f"{address}/call", headers or {}, b'{"b":1,"a":2}')
        sending = asyncio.create_task(transport.send(api, address, request, patience or ReplyLimits(30)))
        if beside:
            await beside()
        try:
            return await sending
        finally:
            await transport.close()

    return asyncio.run(attempt())


@each_library
def test_only_the_given_body_and_key_are_sent_whatever_the_environment_says(api, monkeypatch):
    monkeypatch.setenv(
        "ANTHROPIC_CUSTOM_HEADERS", "anthropic-beta: stray\nAuthorization: stray\nx-mine: stray"
    )
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "stray")
    seen = []
    with raw_server(lambda c: (seen.append(read_request(c)), c.sendall(OK))) as port:
        assert send(api, f"http://127.0.0.1:{port}").body == b"{}"
        send(api, f"http://127.0.0.1:{port}", headers={"authorization": "Bearer ours", "x-mine": "ours"})
    (bare, body), (with_key, _) = seen
    assert body == b'{"b":1,"a":2}'
    assert b"stray" not in bare + with_key
    assert b"authorization" not in bare.lower()
    assert with_key.count(b"ours") == 2


@each_library
def test_a_reply_that_came_while_the_loop_was_blocked_is_not_timed_out(api):
    asked, blocked = threading.Event(), threading.Event()

    def talk(connection):
        read_request(connection)
        asked.set()
        blocked.wait()
        connection.sendall(OK)

    async def block():
        await asyncio.to_thread(asked.wait)
        blocked.set()
        time.sleep(0.7)

    with raw_server(talk) as port:
        assert send(api, f"http://127.0.0.1:{port}", ReplyLimits(0.5), block).status == 200


@each_library
def test_silence_is_timed_out_and_a_closed_port_is_known_to_have_got_nothing(api):
    with raw_server(lambda connection: (read_request(connection), connection.recv(1))) as port:
        assert send(api, f"http://127.0.0.1:{port}", ReplyLimits(0.1)) == Silence("no reply within 0.1 s")
    assert not send(api, f"http://127.0.0.1:{port}").sent


@pytest.mark.parametrize("api", ["anthropic", "openai-chat"])
def test_a_stream_may_outlast_the_time_out_while_it_flows_and_is_kept_if_it_stalls(api):
    def talk(connection):
        read_request(connection)
        connection.sendall(STREAM)
        for _ in range(15):
            connection.sendall(chunk(b"x"))
            time.sleep(0.05)
        connection.recv(1)

    with raw_server(talk) as port:
        reply = send(api, f"http://127.0.0.1:{port}", ReplyLimits(0.5, flowing_seconds=60))
    assert (reply.body, reply.ending) == (b"x" * 15, "no more of the reply within 0.5 s")


def test_an_endless_reply_is_given_up():
    def talk(connection):
        read_request(connection)
        connection.sendall(STREAM)
        while True:
            connection.sendall(chunk(bytes(2**16)))

    with raw_server(talk) as port:
        reply = send("openai-chat", f"http://127.0.0.1:{port}", ReplyLimits(30, 60, max_bytes=2**20))
    assert reply.ending == "the reply is longer than 1 MiB"


@each_library
def test_a_redirect_is_not_followed(api):
    moved = b"HTTP/1.1 307 Moved\r\nlocation: /other\r\ncontent-length: 0\r\n\r\n"
    with raw_server(lambda connection: (read_request(connection), connection.sendall(moved))) as port:
        assert send(api, f"http://127.0.0.1:{port}").status == 307


@pytest.fixture
def no_proxies(monkeypatch):
    for name in ("all_proxy", "http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@each_library
def test_a_socks_proxy_is_used(api, monkeypatch, no_proxies):
    hosts = []
    with raw_server(lambda c: (hosts.append(accept_socks(c)), read_request(c), c.sendall(OK))) as port:
        monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{port}")
        assert send(api, "http://provider.invalid").status == 200
    assert hosts == ["provider.invalid"]


@pytest.mark.parametrize("proxy", ["socks://127.0.0.1:9", "socks4://me:secret@127.0.0.1:9", "http://[::1"])
def test_a_proxy_that_cannot_be_used_is_named_but_not_quoted(monkeypatch, no_proxies, proxy):
    monkeypatch.setenv("ALL_PROXY", proxy)
    check_proxy("http://127.0.0.1:9")
    with pytest.raises(InputError, match=r"^ALL_PROXY cannot be used") as raised:
        check_proxy("http://provider.invalid")
    assert "secret" not in str(raised.value)
