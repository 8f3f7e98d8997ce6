"""What a run sends to the provider, and what it logs of each attempt."""

import gc
import os
import threading
from base64 import b64decode
from hashlib import sha256

import orjson
import pytest
from support import events
from support.runs import BLOCK, HAIKU, Provider, error, message, small_plan, violations, wait_until

from studyledger.analyses import audit
from studyledger.ledger import run_study, status
from studyledger.ledger.sandbox.server import Response
from studyledger.replay import open_tables
from studyledger.schemas import InputError, RunStopped

FIRST = "answer/q0/0/0"


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "study.jsonl"


def of_step(ledger, key=FIRST):
    return [event for event in events(ledger) if event["key"] == key and event["type"].startswith("model.")]


@pytest.mark.parametrize(("suffix", "prefix"), [("/", ""), ("/gateway", "/gateway"), ("/a/b/", "/a/b")])
def test_an_address_keeps_its_path(tmp_path, ledger, provide, monkeypatch, suffix, prefix):
    provider = provide(Provider())
    monkeypatch.setenv("ANTHROPIC_BASE_URL", os.environ["ANTHROPIC_BASE_URL"] + suffix)
    run_study(ledger, small_plan(tmp_path, 1))
    assert {request.path for request in provider.requests} == {f"{prefix}/v1/messages"}


@pytest.mark.parametrize("address", ["127.0.0.1:9", "http://", "http://127.0.0.1:abc", "http://[::1:99999"])
def test_a_malformed_address_is_refused_before_anything_is_logged(tmp_path, ledger, monkeypatch, address):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
    with pytest.raises(InputError, match="ANTHROPIC_BASE_URL is not valid"):
        run_study(ledger, small_plan(tmp_path))
    assert not ledger.exists()


def test_a_run_leaves_the_garbage_collector_as_it_found_it(tmp_path, ledger):
    gc.set_threshold(701)
    with pytest.raises(RunStopped):
        run_study(ledger, small_plan(tmp_path), sandbox=True, limit=1)
    assert gc.get_threshold()[0] == 701


def test_every_call_is_logged_as_sent_with_its_temperature_and_cost(tmp_path, ledger, provide):
    provider = provide(Provider())
    run_study(ledger, small_plan(tmp_path))
    assert {(r.method, r.path, r.headers["anthropic-version"]) for r in provider.requests} == {
        ("POST", "/v1/messages", "2023-06-01")
    }
    sent = dict(zip(provider.steps, (orjson.loads(r.body) for r in provider.requests), strict=True))
    assert len(provider.requests) == 18
    assert sent == {event["key"]: event["data"]["request"] for event in events(ledger, "model.requested")}
    assert (sent[FIRST]["temperature"], sent[FIRST]["model"]) == (0.7, HAIKU)
    assert b"ecret" not in b"".join(r.body for r in provider.requests)
    outcome = of_step(ledger)[1]["data"]
    assert (outcome["request_id"], outcome["input_tokens"], outcome["cost_usd"]) == ("req_1", 100, 0.00015)
    assert status(ledger).usd == pytest.approx(18 * 0.00015)
    assert not audit(ledger).simulated


def test_exposure_is_the_formats_draw_among_the_agents_that_answered(tmp_path, ledger, provide):
    def script(step, n):
        agent = step[-1]
        return message("" if step == "answer/q0/0/1" else f'{{"answer": "City {agent}", "confidence": 0.5}}')

    provide(Provider(script))
    run_study(ledger, small_plan(tmp_path, n=1, agents=5, prompts={"show_confidence": True}))
    for event in events(ledger, "exposure.drawn"):
        ranked = sorted(range(5), key=lambda i: sha256(f"20260704/{event['key']}/{i}".encode()).hexdigest())
        shown = [agent for agent in ranked if agent != 1][:2]
        assert event["data"]["shown"] == shown
        request = of_step(ledger, event["key"].replace("exposure", "answer"))[0]["data"]["request"]
        assert "\n".join(f'- "City {a}" (confidence 0.5)' for a in shown) in request["messages"][0]["content"]
    assert len(events(ledger, "exposure.drawn")) == 5


def test_each_agent_can_have_its_own_model(tmp_path, ledger):
    models = [{"name": f"model-{agent}"} for agent in range(3)]
    run_study(ledger, small_plan(tmp_path, n=1, agent_models=models), sandbox=True)
    asked = {(e["key"][-1], e["data"]["request"]["model"]) for e in events(ledger, "model.requested")}
    assert asked == {("0", "model-0"), ("1", "model-1"), ("2", "model-2")}
    assert audit(ledger).ok


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "rate_limit_error", **{"retry-after": "0.01"}),
        error(529, "overloaded_error", **{"retry-after": "nan"}),
        error(409),
        Response(200, b"<html>Please sign in</html>", {"content-type": "text/html"}),
    ],
)
def test_a_transient_fault_is_logged_and_retried(tmp_path, ledger, provide, fault):
    provide(Provider(lambda step, n: fault if step == FIRST and n < 3 else None))
    run_study(ledger, small_plan(tmp_path))
    outcomes = [(event["type"], event["data"]["attempt"]) for event in of_step(ledger)[1::2]]
    assert outcomes == [("model.failed", 1), ("model.failed", 2), ("model.responded", 3)]
    assert (audit(ledger).ok, status(ledger).retries) == (True, 2)


def test_a_time_out_is_retried_and_counts_at_its_worst(tmp_path, ledger, provide):
    release = threading.Event()
    provide(Provider(lambda step, n: (step, n) == (FIRST, 1) and release.wait() and None))
    run_study(ledger, small_plan(tmp_path, n=1, operations={"timeout_seconds": 2}))
    release.set()
    request, failure, *_ = (event["data"] for event in of_step(ledger))
    assert (failure["status"], failure["cost_usd"], failure["error"]) == (None, None, "no reply within 2 s")
    assert status(ledger).unknown_usd == request["ceiling_usd"] > 0


@pytest.mark.parametrize(
    ("fault", "attempts", "says"),
    [
        (error(500), 3, "failed 3 times in a row"),
        (
            error(401, "authentication_error", "invalid x-api-key dummy-key-for-the-tests"),
            1,
            "invalid x-api-key",
        ),
        (error(400, "invalid_request_error", "temperature is not supported"), 1, "temperature is not"),
    ],
)
def test_a_lasting_fault_stops_the_run_and_drops_nothing(tmp_path, ledger, provide, fault, attempts, says):
    provider = provide(Provider(lambda step, n: fault if step == FIRST else None))
    plan = small_plan(tmp_path, operations={"retries": 2})
    with pytest.raises(RunStopped, match=says):
        run_study(ledger, plan)
    assert provider.steps.count(FIRST) == attempts
    assert b"dummy-key" not in ledger.read_bytes()
    assert (audit(ledger).ok, audit(ledger).state) == (True, "unfinished")
    provider.script = lambda step, n: None
    run_study(ledger, plan)
    assert len(provider.steps) == 18 + attempts
    assert (audit(ledger).ok, audit(ledger).realized) == (True, 3)


def test_an_unreachable_provider_stops_the_run_at_no_cost(tmp_path, ledger):
    with pytest.raises(RunStopped, match="ConnectError"):
        run_study(ledger, small_plan(tmp_path, operations={"retries": 0}))
    assert (status(ledger).usd, status(ledger).unknown_usd, audit(ledger).ok) == (0, 0, True)


@pytest.mark.parametrize(
    ("reply", "cause"), [(BLOCK, "content_filter"), (message("", stop_reason="refusal"), "refusal")]
)
def test_a_block_drops_its_question_and_replies_on_their_way_are_logged(
    tmp_path, ledger, provide, reply, cause
):
    def script(step, n):
        if step == FIRST:
            wait_until(lambda: "answer/q0/0/2" in provider.steps)
            return reply
        if step.startswith("answer/q0/"):
            wait_until(lambda: b'"model.blocked"' in ledger.read_bytes())

    provider = provide(Provider(script))
    run_study(ledger, small_plan(tmp_path))
    assert sorted(step for step in provider.steps if "q0" in step) == [f"answer/q0/0/{a}" for a in range(3)]
    assert of_step(ledger, "answer/q0/0/2")[-1]["type"] == "model.responded"
    found = audit(ledger)
    assert (found.ok, found.realized, {d.kind for d in found.deviations}) == (True, 2, {cause, "departure"})


def test_calls_that_still_wait_are_not_started_after_a_block(tmp_path, ledger, provide):
    provider = provide(Provider(lambda step, n: BLOCK))
    run_study(ledger, small_plan(tmp_path, n=1, agents=7, operations={"concurrency": 1}))
    assert provider.steps == [FIRST]
    assert len(events(ledger, "model.skipped")) == 6
    assert audit(ledger).ok


def raw(text=b"Paris", extra=b""):
    content = b'[{"type":"text","text":"{\\"answer\\": \\"%b\\", \\"confidence\\": 0.5}"}]' % text
    return b'{"type":"message","stop_reason":"end_turn","content":%b%b}' % (content, extra)


ODD_REPLIES = {
    "lone surrogate": raw(b"Par\\ud800is"),
    "line separator": raw("Par\u2028is".encode()),
    "NUL": raw(b"Par\\u0000is"),
    "terminal escape": raw(b"\\u001b[2JParis"),
    "bad UTF-8": raw(b"Par\xffis"),
    "20 digits": raw(extra=b',"usage":{"input_tokens":12345678901234567890123,"output_tokens":1}'),
    "5000 digits": raw(extra=b',"id":' + b"9" * 5000),
    "NaN": raw(extra=b',"usage":{"input_tokens":NaN,"output_tokens":"many"}'),
    "repeated key": raw(extra=b',"id":1,"id":2'),
    "deep": raw(extra=b',"id":' + b"[" * 300 + b"]" * 300),
    "2 MB": raw(b"Paris " * 350_000),
    "no content": b'{"type":"message","content":[]}',
    "odd blocks": b'{"content":[7,null,{"type":"text","text":5},{"type":"thinking"}]}',
    "cut off": b'{"stop_reason":"max_tokens","content":[{"type":"text","text":"{\\"answer\\": \\"Par"}]}',
}


@pytest.mark.parametrize("name", ODD_REPLIES)
def test_an_odd_reply_is_kept_exactly_and_breaks_nothing(tmp_path, ledger, provide, name):
    body = ODD_REPLIES[name]
    provider = provide(Provider(lambda step, n: Response(200, body) if step == FIRST else None))
    run_study(ledger, small_plan(tmp_path, n=1, exposure=3))
    assert len(provider.steps) == 6
    outcome = of_step(ledger)[1]["data"]
    kept = (
        b64decode(outcome["response_base64"])
        if outcome["response"] is None
        else orjson.dumps(outcome["response"])
    )
    assert kept == body
    assert violations(audit(ledger)) == set()
    with open_tables(ledger) as db:
        assert db.sql("SELECT (FROM answers SELECT count(*)), count(*) FROM model_calls").fetchall() == [
            (6, 6)
        ]


def test_the_call_cap_holds_across_resumes_and_counts_calls_in_flight(tmp_path, ledger, provide):
    provider = provide(Provider())
    plan = small_plan(tmp_path, operations={"max_calls": 5})
    for _ in range(2):
        with pytest.raises(RunStopped, match="max_calls = 5"):
            run_study(ledger, plan)
        assert len(provider.steps) == 5
    run_study(ledger, small_plan(tmp_path, operations={"max_calls": 18}), amend="The cap was too low")
    assert len(provider.steps) == 18
    assert audit(ledger).ok


def test_the_dollar_cap_is_never_passed_but_nearly_used(tmp_path, ledger, provide):
    provide(Provider(lambda step, n: message(usage={"input_tokens": 100, "output_tokens": 200})))
    with pytest.raises(RunStopped, match="max_usd"):
        run_study(ledger, small_plan(tmp_path, operations={"max_usd": 0.008}))
    assert 0.008 - 0.002 < status(ledger).usd <= 0.008
    assert audit(ledger).ok


def test_a_dearer_model_needs_its_own_prices(tmp_path, ledger):
    with pytest.raises(InputError, match="prices of Haiku"):
        run_study(ledger, small_plan(tmp_path, model={"name": "claude-opus-4-5"}))


@pytest.mark.parametrize("slash", ["/", "\\/", "\\u002F"])
def test_an_echoed_key_is_removed_however_json_spells_it(tmp_path, ledger, provide, monkeypatch, slash):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy/key")
    provide(Provider(lambda step, n: Response(401, b'{"error":{"message":"dummy%bkey?"}}' % slash.encode())))
    with pytest.raises(RunStopped, match=r"\[key removed\]\?"):
        run_study(ledger, small_plan(tmp_path))
    assert b"dummy" not in ledger.read_bytes()


def test_the_default_caps_leave_half_as_much_again(tmp_path, ledger):
    run_study(ledger, small_plan(tmp_path), register_only=True)
    assert status(ledger).max_calls == 27


@pytest.mark.parametrize("sandbox_first", [False, True])
def test_a_resume_turns_away_replies_from_the_other_world(tmp_path, ledger, provide, sandbox_first):
    plan = small_plan(tmp_path)
    provide(Provider(), marked=sandbox_first)
    with pytest.raises(RunStopped):
        run_study(ledger, plan, limit=1)
    provide(Provider(), marked=not sandbox_first)
    with pytest.raises(RunStopped, match="simulated or real for life"):
        run_study(ledger, plan)
    assert len(events(ledger, "model.responded")) == 6
    assert (audit(ledger).ok, audit(ledger).simulated) == (True, sandbox_first)
