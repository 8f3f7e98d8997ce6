"""Batches: half the price, the same data, and never submitted twice."""

import signal
import threading

import orjson
import pytest
from support import events
from support.runs import error, start, violations, wait_until
from support.trials import Trials

from studyledger.analyses import audit
from studyledger.ledger import StandIn, status, stop_study
from studyledger.ledger.sandbox.batches import Batches
from studyledger.ledger.sandbox.server import Request, Response, serve
from studyledger.schemas import RunStopped
from studyledger.schemas.plan import Sandbox

PRICES = {"input_usd_per_million": 2, "output_usd_per_million": 10, "max_tokens": 50}
both_vendors = pytest.mark.parametrize("api", ["anthropic", "openai-chat"])


class Vendor:
    """The sandbox's batch APIs, unmarked. `on_create(n, create)` gives the reply to the nth creation."""

    def __init__(self):
        self.model, self.may_end, self.creations, self.created = StandIn(Sandbox()), threading.Event(), 0, 0
        self.batches = Batches(lambda request: self.may_end.wait() and self.model(request))
        self.on_create = lambda n, create: create()
        self.may_end.set()

    def __call__(self, request):
        if request.method != "POST" or not request.path.endswith("/batches"):
            return self.batches(request) or self.model(request)

        def create():
            reply = self.batches(request)
            self.created += 1
            return reply

        self.creations += 1
        return self.on_create(self.creations, create)


@pytest.fixture
def vendor():
    with serve(vendor := Vendor(), marked=False) as vendor.address:
        yield vendor
        vendor.may_end.set()


def trials_at(vendor, folder, api, operations=None, **values):
    model = {"name": "m", "api": api, "base_url": vendor.address + "/v1" * (api != "anthropic"), **PRICES}
    return Trials(folder).write_plan({"batch": True, **(operations or {})}, model=model, **values)


def is_sound(trials, stage="finished"):
    return (violations(audit(trials.ledger, study=trials.file)), status(trials.ledger).stage) == (
        set(),
        stage,
    )


@pytest.mark.parametrize("api", ["anthropic", "openai-chat", "openai-responses"])
def test_every_ready_unit_joins_one_batch_and_gets_the_same_reply_at_half_the_price(tmp_path, api):
    def run(name, batch):
        values = {"n": 30, "turns": 2, "model": {"name": "m", "api": api, **PRICES}}
        trials = Trials(tmp_path, name).write_plan({"batch": batch, "concurrency": 2}, **values)
        trials.run(sandbox=True)
        return trials, {e["key"]: e["data"]["result"] for e in events(trials.ledger, "unit.finished")}

    (single, expected), (batched, results) = run("single", False), run("batched", True)
    assert results == expected
    assert [len(e["data"]["attempts"]) for e in events(batched.ledger, "run.batch_requested")] == [30, 30]
    assert status(batched.ledger).usd == pytest.approx(status(single.ledger).usd / 2)
    assert is_sound(batched)


@pytest.mark.parametrize(
    ("api", "moment"), [("anthropic", "during the creation"), ("openai-chat", "while it waits")]
)
def test_a_killed_run_picks_its_batch_up(tmp_path, vendor, api, moment):
    trials, killed = trials_at(vendor, tmp_path, api, n=5), threading.Event()
    vendor.may_end.clear()
    if moment == "during the creation":
        vendor.on_create = lambda n, create: (create(), killed.wait())[0]
    with start("run", trials.ledger, "--plan", trials.plan, "--study", trials.file) as process:
        wait_until(
            lambda: (
                vendor.created
                and (moment != "while it waits" or b"run.batch_created" in trials.ledger.read_bytes())
            )
        )
        process.kill()
    killed.set()
    threading.Timer(0.5, vendor.may_end.set).start()
    trials.run()
    assert (vendor.created, vendor.model.requests, status(trials.ledger).calls) == (1, 5, 5)
    assert is_sound(trials)


@both_vendors
@pytest.mark.parametrize("was_created", [True, False])
def test_after_a_lost_reply_a_batch_is_submitted_again_only_if_it_is_not_there(
    tmp_path, vendor, api, was_created
):
    body = {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "Hello"}]}
    same_size = {"requests": [{"custom_id": f"theirs-{n}", "params": body} for n in range(3)]}
    vendor.batches(Request("POST", "/v1/messages/batches", {}, {}, orjson.dumps(same_size)))
    vendor.on_create = lambda n, create: create() if n > 1 else (was_created and create(), error(502))[1]
    trials = trials_at(vendor, tmp_path, api)
    trials.run()
    assert (vendor.creations, vendor.created, status(trials.ledger).calls) == (2 - was_created, 1, 3)
    assert is_sound(trials)


def test_ctrl_c_leaves_a_batch_running_and_the_study_can_then_be_stopped(tmp_path, vendor):
    trials = trials_at(vendor, tmp_path, "openai-chat")
    vendor.may_end.clear()
    with start("run", trials.ledger, "--plan", trials.plan, "--study", trials.file) as process:
        wait_until(lambda: vendor.created)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 3
    assert is_sound(trials, "unfinished")
    assert status(trials.ledger).unknown_usd > 0
    stop_study(trials.ledger, "No time")
    assert is_sound(trials, "stopped")


def test_a_server_without_batches_costs_nothing_and_the_plan_can_be_amended(tmp_path, vendor):
    vendor.on_create = lambda n, create: Response(404, b"Not found")
    with pytest.raises(RunStopped, match=r"operations\.batch = false"):
        trials_at(vendor, tmp_path, "anthropic", {"max_calls": 3}).run()
    trials = trials_at(vendor, tmp_path, "anthropic", {"max_calls": 3, "batch": False})
    trials.run(amend="There is no batch API")
    assert (vendor.model.requests, status(trials.ledger).unknown_usd) == (3, 0)
    assert is_sound(trials)


@both_vendors
def test_an_item_that_fails_is_retried_in_the_next_batch_or_set_aside(tmp_path, vendor, api):
    stand_in, faults = vendor.model, {b"Trial 0": [error(529, "overloaded_error")]}

    def model(request):
        if b"Trial 1" in request.body:
            return error(400, "invalid_request_error", "too long")
        pending = next((faults[text] for text in faults if text in request.body), None)
        return pending.pop() if pending else stand_in(request)

    vendor.model = model
    trials = trials_at(vendor, tmp_path, api)
    with pytest.raises(RunStopped, match=r"set aside \(t1\)"):
        trials.run()
    assert [len(e["data"]["attempts"]) for e in events(trials.ledger, "run.batch_requested")] == [3, 1]
    assert status(trials.ledger).finished_units == 2


def test_each_vendors_own_sdk_reads_the_sandboxs_batches(vendor):
    import anthropic
    import openai

    body = {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "Hello"}]}
    strict = {"api_key": "dummy", "_strict_response_validation": True}
    batches = anthropic.Anthropic(base_url=vendor.address, **strict).messages.batches
    id = batches.create(requests=[{"custom_id": "a", "params": body}]).id
    wait_until(lambda: batches.retrieve(id).processing_status == "ended")
    assert [(each.custom_id, each.result.type) for each in batches.results(id)] == [("a", "succeeded")]
    client, url = openai.OpenAI(base_url=f"{vendor.address}/v1", **strict), "/v1/chat/completions"
    line = orjson.dumps({"custom_id": "a", "method": "POST", "url": url, "body": body})
    file = client.files.create(file=("batch.jsonl", line), purpose="batch")
    id = client.batches.create(input_file_id=file.id, endpoint=url, completion_window="24h").id
    wait_until(lambda: client.batches.retrieve(id).status == "completed")
    result = orjson.loads(client.files.content(client.batches.retrieve(id).output_file_id).content)
    assert (result["custom_id"], result["response"]["status_code"]) == ("a", 200)
