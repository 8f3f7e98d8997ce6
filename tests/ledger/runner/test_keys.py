"""Where a run sends keys, and what it says and logs of that."""

import os
import signal
import threading
import time

import pytest
from support import events
from support.runs import Provider, error, start, wait_until
from support.trials import SOURCE, Trials

from studyledger.ledger import status
from studyledger.ledger.sandbox.server import Response, serve
from studyledger.schemas import InputError, RunStopped

KEY = "sk-dummy-0123456789abcdefgh"


@pytest.fixture
def stranger():
    with serve(provider := Provider(), marked=False) as provider.address:
        yield provider


@pytest.mark.parametrize("place", ["operations", "model"])
def test_a_key_goes_to_an_address_from_the_ledger_only_with_consent(tmp_path, stranger, place):
    address = {"base_url": stranger.address}
    values = {place: address if place == "operations" else {**address, "key_env": "ANTHROPIC_API_KEY"}}
    trials = Trials(tmp_path).write_plan(**values)
    trials.run(register_only=True)
    registered = trials.ledger.read_bytes()
    with start("run", trials.ledger, "--study", trials.file) as process:
        assert process.wait() == 2
        assert f"the key in ANTHROPIC_API_KEY to {stranger.address}" in process.stderr.read()
    with pytest.raises(RunStopped, match="No key was sent"):
        trials.resume(ask=lambda question: False)
    with pytest.raises(InputError, match="Only the ledger says"):
        trials.write_plan().run()  # a plan that is silent on the address
    assert (stranger.requests, trials.ledger.read_bytes()) == ([], registered)
    trials.write_plan(**values)
    for limit, consent in enumerate([{"ask": lambda question: True}, {"yes": True}], 1):
        with pytest.raises(RunStopped, match="limit"):
            trials.resume(limit=limit, **consent)
    trials.run()
    assert len(stranger.requests) == 3
    assert f"Calls go to {stranger.address} with the key in ANTHROPIC_API_KEY." in trials.said


def test_another_server_gets_no_key_and_so_needs_no_consent(tmp_path, stranger):
    trials = Trials(tmp_path).write_plan(model={"base_url": stranger.address})
    trials.run(register_only=True)
    trials.resume()
    assert {request.headers.get("authorization") for request in stranger.requests} == {None}
    assert f"Calls go to {stranger.address} with no key." in trials.said


def test_a_service_that_only_the_ledger_names_gets_no_key_without_consent(tmp_path, provide, monkeypatch):
    provide(Provider())
    monkeypatch.setenv("LAB", KEY)
    trials, seen = Trials(tmp_path), []
    source = SOURCE.replace("    n: int", '    lab: str = ""\n    n: int').replace(
        "Size, ", "Service, Size, "
    )
    asks = '    await run.http("hello", Service(plan.lab, "LAB"), "GET", "/hello")\n    await run.each'
    trials.file.write_text(source.replace("    await run.each", asks))
    with serve(lambda request: seen.append(request) or Response(200, {}), marked=False) as address:
        trials.write_plan(lab=address).run(register_only=True)
        with pytest.raises(InputError, match=f"the key in LAB to {address}"):
            trials.resume()
        assert seen == []
        trials.run()
    assert [request.headers["authorization"] for request in seen] == [f"Bearer {KEY}"]


def test_a_request_that_holds_its_services_key_is_neither_sent_nor_logged(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB", KEY)
    trials = Trials(tmp_path)
    asks = f'    await run.http("hello", Service("http://127.0.0.1:9", "LAB"), "GET", "/{KEY[::-1]}"[::-1])\n'
    source = SOURCE.replace("Size, ", "Service, Size, ")
    trials.file.write_text(source.replace("    await run.each", f"{asks}    await run.each"))
    with pytest.raises(InputError, match="holds the key in LAB"):
        trials.write_plan().run()
    assert not trials.ledger.exists()


def test_a_key_in_the_path_of_an_address_is_used_but_neither_shown_nor_logged(tmp_path, provide, monkeypatch):
    provider = provide(Provider(lambda step, n: error(404, text=f"No route {provider.requests[0].path}")))
    root = os.environ["ANTHROPIC_BASE_URL"]
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{root}/{KEY}/proxy")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-stray: 1")
    trials = Trials(tmp_path).write_plan()
    with pytest.raises(RunStopped) as raised:
        trials.run()
    assert provider.requests[0].path == f"/{KEY}/proxy/v1/messages"
    assert KEY not in f"{raised.value}{trials.said}{trials.ledger.read_text()}"
    assert events(trials.ledger, "run.started")[0]["data"]["address"] == f"{root}/[key removed]/proxy"
    assert any(line.startswith("ANTHROPIC_CUSTOM_HEADERS is ignored") for line in trials.said)


def test_a_plan_with_a_key_in_an_address_is_not_registered(tmp_path):
    trials = Trials(tmp_path).write_plan(model={"base_url": f"http://127.0.0.1:9/{KEY}"})
    with pytest.raises(InputError, match=r"model\.base_url seems to hold a key") as raised:
        trials.run(register_only=True)
    assert KEY not in str(raised.value)
    assert not trials.ledger.exists()


def test_replies_that_came_during_a_suspension_are_not_paid_for_again(tmp_path, provide):
    stopped = threading.Event()
    provider = provide(Provider(lambda step, n: stopped.wait() and None))
    trials = Trials(tmp_path).write_plan({"timeout_seconds": 1.5})
    with start("run", trials.ledger, "--plan", trials.plan, "--study", trials.file) as process:
        wait_until(lambda: len(provider.steps) == 3)
        process.send_signal(signal.SIGSTOP)
        stopped.set()
        time.sleep(1.7)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    assert (len(provider.steps), status(trials.ledger).retries) == (3, 0)
