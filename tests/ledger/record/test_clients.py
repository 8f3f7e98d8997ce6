"""One client, recorded from the user's own code, through the real SDK and httpx."""

import asyncio
import base64
import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import pytest
from support import events
from support.record_server import (
    ASK,
    BLOCK,
    KEY,
    MESSAGE,
    STREAM,
    busy,
    provider,
    recorded,
    sse,
    stages,
    streamed,
)

from studyledger.ledger import Ledger, status
from studyledger.ledger.log import disk
from studyledger.ledger.record.clients import record_anthropic, record_httpx
from studyledger.ledger.sandbox.server import Response
from studyledger.replay import open_tables
from studyledger.schemas.errors import InputError, RunStopped

ASKED, ANSWERED = ("model.requested", 1), ("model.responded", 1)
HOW = ["sync", "sync stream", "async", "async stream"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.jsonl"


def sdk(address, ledger, kind=anthropic.Anthropic, **options):
    return record_anthropic(kind(base_url=address, api_key=KEY, **options), ledger)


def ask(how, address, ledger, **options):
    """The text that the program gets."""

    async def later():
        async with sdk(address, ledger, anthropic.AsyncAnthropic, **options) as client:
            if how == "async":
                return (await client.messages.create(**ASK)).content[0].text
            async with client.messages.stream(**ASK) as stream:
                return "".join([text async for text in stream.text_stream])

    if how.startswith("async"):
        return asyncio.run(later())
    with sdk(address, ledger, **options) as client:
        if how == "sync":
            return client.messages.create(**ASK).content[0].text
        with client.messages.stream(**ASK) as stream:
            return "".join(stream.text_stream)


@pytest.mark.parametrize("how", HOW)
def test_the_sdks_retries_are_attempts_of_one_key(path, how):
    with provider(busy(409), busy(529)) as (address, seen):
        assert ask(how, address, path) == ask(how, address, path) == "À Paris"
    found = recorded(path)
    assert [event["data"]["request"] for event in found[::2]] == [json.loads(sent.body) for sent in seen]
    assert found[0]["data"]["api_version"] == seen[0].headers["anthropic-version"]
    assert found[-1]["data"]["response"] == MESSAGE
    assert len({event["key"] for event in found[:6]}) == 1
    assert found[6]["key"] != found[0]["key"]
    assert status(path).unpriced_calls == 2  # The model is not listed, and the two refusals were free.
    with open_tables(path) as db:
        assert db.execute(
            "SELECT attempt, outcome, error, reply, output_tokens FROM model_calls"
        ).fetchall() == [
            (1, "failed", "HTTP 409, api_error: try again", None, None),
            (2, "failed", "HTTP 529, api_error: try again", None, None),
            (3, "responded", None, "À Paris", 3),
            (1, "responded", None, "À Paris", 3),
        ]


def test_the_request_is_on_disk_before_it_leaves_and_the_reply_before_the_program_sees_it(path):
    before = []
    with provider(lambda _: before.extend(stages(path)) or Response(200, MESSAGE)) as (address, _):
        client = sdk(address, path)
        client.messages.create(**ASK)
        assert (before, stages(path)) == ([ASKED], [ASKED, ANSWERED])


def test_identical_concurrent_calls_keep_their_retries_apart(path):
    def first_fails(request):
        return busy(429) if request.headers["x-stainless-retry-count"] == "0" else Response(200, MESSAGE)

    async def together():
        async with sdk(address, ledger, anthropic.AsyncAnthropic) as client:
            await asyncio.gather(*[client.messages.create(**ASK) for _ in range(8)])

    with provider(*[first_fails] * 32) as (address, _), Ledger(path) as ledger:
        asyncio.run(together())
        with sdk(address, ledger) as client, ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda _: client.messages.create(**ASK), range(8)))
    calls = {}
    for event in recorded(path):
        calls.setdefault(event["key"], []).append((event["type"], event["data"]["attempt"]))
    assert (
        list(calls.values())
        == [[ASKED, ("model.failed", 1), ("model.requested", 2), ("model.responded", 2)]] * 16
    )


@pytest.mark.parametrize("how", HOW)
def test_a_block_is_told_apart_also_in_mid_stream(path, how):
    reply = streamed([*STREAM[:4], BLOCK]) if "stream" in how else Response(400, BLOCK)
    with provider(reply) as (address, _), pytest.raises(anthropic.APIStatusError, match="content filtering"):
        ask(how, address, path)
    outcome = recorded(path)[-1]
    assert (outcome["type"], outcome["data"]["cause"]) == ("model.blocked", "content_filter")
    if "stream" in how:
        assert outcome["data"]["response"]["content"] == [{"type": "text", "text": "À "}]


@pytest.mark.parametrize("how", ["sync stream", "async stream"])
def test_a_stream_that_ends_early_is_a_failure_that_keeps_its_text(path, how):
    with provider(streamed(STREAM[:4])) as (address, _):
        assert ask(how, address, path) == "À "
    assert stages(path) == [ASKED, ("model.failed", 1)]
    data = recorded(path)[-1]["data"]
    assert data["error"] == "HTTP 200, the stream broke off: the stream ended"
    assert (data["response"]["content"][0]["text"], data["input_tokens"]) == ("À ", 5)


@pytest.mark.parametrize("how", HOW)
def test_a_connection_lost_in_the_body_is_a_failure(path, how):
    cut = {"content-length": "99999"}
    reply = streamed(STREAM[:4], **cut) if "stream" in how else Response(200, b'{"id"', cut)
    with provider(reply) as (address, _), pytest.raises(anthropic.APITimeoutError):
        ask(how, address, path, timeout=0.3, max_retries=0)
    assert stages(path) == [ASKED, ("model.failed", 1)]
    assert "ReadTimeout" in recorded(path)[-1]["data"]["error"]


@pytest.mark.parametrize(("sent", "outcome"), [(4, "model.failed"), (8, "model.responded")])
@pytest.mark.parametrize("leave", ["close", "drop"])
def test_a_stream_that_the_program_leaves_is_logged_at_once(path, sent, outcome, leave):
    with provider(streamed(STREAM[:sent], **{"content-length": "99999"})) as (address, _):
        stream = sdk(address, path).messages.create(**ASK, stream=True)
        for _ in range(sent - 1):
            next(stream)
        if leave == "close":
            stream.close()
        del stream
        assert stages(path) == [ASKED, (outcome, 1)]


@pytest.mark.parametrize("how", HOW)
def test_a_compressed_reply_is_logged_as_text(path, how):
    body = sse(STREAM) if "stream" in how else json.dumps(MESSAGE).encode()
    kind = "text/event-stream" if "stream" in how else "application/json"
    headers = {"content-encoding": "gzip", "content-type": kind}
    with provider(Response(200, gzip.compress(body), headers)) as (address, _):
        assert ask(how, address, path) == "À Paris"
    assert recorded(path)[-1]["data"]["response"] == MESSAGE


def test_a_cancelled_call_has_an_outcome(path):
    arrived, release = threading.Event(), threading.Event()

    async def cancel():
        async with sdk(address, path, anthropic.AsyncAnthropic) as client:
            call = asyncio.create_task(client.messages.create(**ASK))
            await asyncio.to_thread(arrived.wait)
            call.cancel()
            await asyncio.wait([call])

    with provider(lambda _: (arrived.set(), release.wait(), busy(500))[-1]) as (address, _):
        asyncio.run(cancel())
        release.set()
    data = recorded(path)[-1]["data"]
    assert (data["error"], data["cost_usd"]) == ("CancelledError", None)


def test_a_refused_connection_costs_nothing(path):
    with socket.socket() as unused, pytest.raises(anthropic.APIConnectionError):
        unused.bind(("127.0.0.1", 0))
        ask("sync", f"http://127.0.0.1:{unused.getsockname()[1]}", path, max_retries=0)
    assert recorded(path)[-1]["data"]["cost_usd"] == 0


@pytest.mark.parametrize("how", HOW)
def test_a_call_that_cannot_be_logged_does_not_go_out(path, monkeypatch, how):
    def full(*_):
        raise OSError(28, "No space left on device")

    with provider() as (address, seen), Ledger(path) as ledger:
        monkeypatch.setattr(disk, "sync", full)
        with pytest.raises(RunStopped, match="No space left"):
            ask(how, address, ledger)
        with pytest.raises(RunStopped, match="No space left"):
            record_httpx(httpx.Client(), ledger).get(address)
    assert seen == []


def test_a_stream_closed_in_the_middle_of_an_append_waits_its_turn(path, monkeypatch):
    with provider() as (address, _), sdk(address, path) as client:
        dropped, sync = [client.messages.create(**ASK, stream=True)], disk.sync
        monkeypatch.setattr(disk, "sync", lambda fd: (dropped and dropped.pop().close(), sync(fd)))
        client.messages.create(**ASK)
    assert stages(path) == [ASKED, ASKED, ("model.failed", 1), ANSWERED]


def test_async_calls_share_syncs_and_none_is_made_in_the_event_loop(path, monkeypatch):
    syncs, sync, loop_runs = [], disk.sync, threading.Event()

    def sync_that_needs_a_running_loop(fd):
        loop_runs.clear()
        syncs.append(loop_runs.wait(10))
        sync(fd)

    async def together():
        async with sdk(address, ledger, anthropic.AsyncAnthropic) as client:
            calls = asyncio.gather(*[client.messages.create(**ASK) for _ in range(40)])
            while not calls.done():
                await asyncio.wait([calls], timeout=0.02)
                loop_runs.set()
            await calls

    with provider() as (address, _), Ledger(path) as ledger:
        monkeypatch.setattr(disk, "sync", sync_that_needs_a_running_loop)
        asyncio.run(together())
        monkeypatch.undo()
    assert sorted(stages(path)) == [ASKED] * 40 + [ANSWERED] * 40
    assert all(syncs) and 2 <= len(syncs) <= 40


def test_a_call_that_is_cancelled_before_it_leaves_costs_nothing(path, monkeypatch):
    syncing, release, sync = threading.Event(), threading.Event(), disk.sync

    async def cancel():
        async with record_httpx(httpx.AsyncClient(), ledger) as client:
            call = asyncio.create_task(client.post(f"{address}/v1/messages", json=ASK))
            await asyncio.to_thread(syncing.wait)
            call.cancel()
            release.set()
            await asyncio.wait([call])

    with provider() as (address, seen), Ledger(path) as ledger:
        monkeypatch.setattr(disk, "sync", lambda fd: (syncing.set(), release.wait(), sync(fd)))
        asyncio.run(cancel())
    assert (seen, stages(path)) == ([], [ASKED, ("model.failed", 1)])
    assert recorded(path)[-1]["data"]["cost_usd"] == 0


def test_copies_of_a_client_are_recorded_and_nothing_twice(path, tmp_path):
    with provider() as (address, _), sdk(address, path) as client:
        record_anthropic(record_anthropic(client, path), tmp_path / "second.jsonl")
        client.with_options(timeout=5).beta.messages.create(**ASK)
        assert client.messages.with_raw_response.create(**ASK).elapsed.total_seconds() > 0
    assert stages(path) == stages(tmp_path / "second.jsonl") == [ASKED, ANSWERED] * 2


def test_other_calls_of_the_sdk_are_http_events(path):
    with provider(Response(200, {"input_tokens": 4})) as (address, _):
        sdk(address, path).messages.count_tokens(model="m", messages=ASK["messages"])
    asked, answered = recorded(path)
    assert (asked["type"], asked["data"]["path"]) == ("http.requested", "/v1/messages/count_tokens")
    assert answered["data"]["response"] == {"input_tokens": 4}


def test_what_json_cannot_hold_exactly_is_kept_as_bytes(path):
    reply = json.dumps({**MESSAGE, "content": [{"type": "text", "text": "\ud800"}]}).encode()
    with provider(Response(200, reply)) as (address, seen):
        sdk(address, path).messages.create(**ASK, extra_body={"n": 10**20})
    asked, answered = recorded(path)
    assert base64.b64decode(asked["data"]["request"]["request_base64"]) == seen[0].body
    assert base64.b64decode(answered["data"]["response_base64"]) == reply
    assert answered["type"] == "model.responded"


def test_no_key_of_a_model_call_reaches_the_ledger_and_the_prompt_stays_whole(path):
    echo = Response(401, {"error": {"message": f"bad key {KEY}"}}, {"set-cookie": KEY, "request-id": "req_1"})
    extra = {
        "mcp_servers": [{"authorization_token": "hunter2"}],
        "metadata": {"password": "a word", "k": KEY},
    }
    with provider(echo) as (address, _), pytest.raises(anthropic.AuthenticationError):
        sdk(address, path).messages.create(**ASK, extra_body=extra)
    asked, failed = recorded(path)
    assert b"hunter2" not in path.read_bytes()
    assert asked["data"]["request"]["metadata"]["password"] == "a word"
    assert failed["data"]["headers"] == {"content-type": "application/json", "request-id": "req_1"}


def test_a_key_in_a_prompt_or_in_the_path_of_an_address_is_sent_but_not_logged(path, monkeypatch):
    in_path, by_shape = "gw7Hq2Lx9Zp4Tn8Vb3Rc6Yd1", "sk-proj-" + "Dummy0" * 8
    monkeypatch.setenv("OTHER_SERVICE_TOKEN", in_environment := "dummy/token-0123456789-abcdef")
    prompt = f"Use {in_environment} or\n{by_shape}, with sk-learn-pipelines-for-people-in-a-great-hurry."
    echo = Response(404, {"error": {"message": f"no route /{in_path}/v1/messages"}})
    with provider(Response(200, {"input_tokens": 4}), echo) as (address, seen):
        client, messages = sdk(f"{address}/{in_path}", path), [{"role": "user", "content": prompt}]
        client.messages.count_tokens(model="m", messages=messages)
        with pytest.raises(anthropic.NotFoundError):
            client.messages.create(**ASK | {"messages": messages})
    assert json.loads(seen[1].body)["messages"] == messages and in_path in seen[1].path
    assert [key for key in (in_path, by_shape, in_environment) if key in path.read_text()] == []
    counted, _, asked, _ = (event["data"] for event in recorded(path))
    assert counted["path"] == "/[key removed]/v1/messages/count_tokens"
    assert asked["request"]["messages"][0]["content"] == (
        "Use [key removed] or\n[key removed], with sk-learn-pipelines-for-people-in-a-great-hurry."
    )


def test_no_key_of_an_httpx_call_reaches_the_ledger(path):
    reply = {"access_token": "hunter2", "logprobs": [{"token": "Paris"}], "echo": KEY}
    with provider(Response(200, reply)) as (address, _), record_httpx(httpx.Client(), path) as client:
        query = {"page": "2", "q": "a phrase of some words", "key": "hunter2", "appid": "hunter2" * 3}
        got = client.post(
            address.replace("//", "//me:hunter2@") + f"/bot/{KEY}",
            params=query,
            json={"name": "n", "nested": {"Password": 'hunter2"x'}},
            headers={"X-Auth": f"Bearer {KEY}"},
        )
    assert got.json() == reply
    asked, answered = recorded(path)
    assert b"hunter2" not in path.read_bytes()
    assert asked["data"] == {
        "attempt": 1,
        "address": address,
        "method": "POST",
        "path": "/bot/[key removed]?page=2&q=a+phrase+of+some+words&key=[key removed]&appid=[key removed]",
        "request": {"name": "n", "nested": {"Password": "[key removed]"}},
    }
    assert answered["data"]["response"]["logprobs"] == [{"token": "Paris"}]


@pytest.mark.parametrize("name", ["author", "keywords", "study_design", "assignee", "passageId"])
def test_an_ordinary_query_value_is_no_key(path, name):
    reply = {"title": "Shakespeare on film"}
    with provider(Response(200, reply)) as (address, _), record_httpx(httpx.Client(), path) as client:
        client.get(address, params={name: "Shakespeare", "authorization": "hunter2", "author_key": "hunter2"})
    asked, answered = recorded(path)
    assert (
        asked["data"]["path"] == f"/?{name}=Shakespeare&authorization=[key removed]&author_key=[key removed]"
    )
    assert answered["data"]["response"] == reply


@pytest.mark.parametrize("name", ["codeSignature", "sasSignature"])
def test_a_credential_whose_name_hides_an_ordinary_word_is_still_a_key(path, name):
    with provider(Response(200, {})) as (address, _), record_httpx(httpx.Client(), path) as client:
        client.get(address, params={name: "hunter2"})
    assert recorded(path)[0]["data"]["path"] == f"/?{name}=[key removed]"


def test_httpx_streams_uploads_and_failures_are_logged(path):
    async def fetch():
        async with (
            record_httpx(httpx.AsyncClient(), path) as client,
            client.stream("GET", address) as response,
        ):
            return await response.aread()

    with provider(Response(409, b"<html>"), Response(200, {})) as (address, seen), socket.socket() as unused:
        assert asyncio.run(fetch()) == b"<html>"
        unused.bind(("127.0.0.1", 0))
        with record_httpx(httpx.Client(), path) as client:
            client.post(address, files={"file": b"content"})
            with pytest.raises(httpx.ConnectError):
                client.get(f"http://127.0.0.1:{unused.getsockname()[1]}")
    _, page, upload, _, _, failure = (event["data"] for event in recorded(path))
    assert (page["status"], base64.b64decode(page["response_base64"])) == (409, b"<html>")
    assert (upload["request"], b"content" in seen[1].body) == (None, True)
    assert failure["sent"] is False


def test_a_studys_ledger_and_the_wrong_kind_of_client_are_refused(path):
    with Ledger(path) as ledger:
        ledger.append_many([("note.added", {}), ("study.registered", {})])
    with pytest.raises(InputError, match="registered study"):
        record_httpx(httpx.Client(), path)
    with pytest.raises(InputError, match="takes an Anthropic client"):
        record_anthropic(httpx.Client(), path)
    with pytest.raises(InputError, match="takes an httpx client"):
        record_httpx(anthropic.Anthropic(), path)
    assert len(events(path)) == 3
