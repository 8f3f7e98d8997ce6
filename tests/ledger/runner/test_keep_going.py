"""Rate limits, outages, calls that always fail, and replies that are cut."""

import threading
import time

import pytest
from support import events
from support.rate_limits import Bucket, Limited
from support.runs import BLOCK, Provider, error, message, rewrite, start, violations
from support.sockets import STREAM, chunk, raw_server, read_request
from support.trials import SOURCE, Trials

from studyledger.analyses import analyse, audit
from studyledger.ledger import Request, StandIn, drop_units, status
from studyledger.ledger.models.formats import wire_format
from studyledger.ledger.runner.waiting import back_off
from studyledger.schemas import InputError, RunStopped
from studyledger.schemas.plan import Operations, Sandbox

REJECTED = error(400, "invalid_request_error", "prompt is too long")
OVERLOADED = error(529, "overloaded_error", "Overloaded")


@pytest.fixture
def trials(tmp_path):
    return Trials(tmp_path)


def checked(trials):
    found = audit(trials.ledger, study=trials.file)
    assert violations(found) == set()
    return {deviation.kind: deviation.text for deviation in found.deviations}


def test_a_rate_limit_is_kept_to_and_its_refusals_use_up_no_cap(trials, provide):
    limited = provide(Limited(Provider(), Bucket(20, 1)))
    trials.write_plan({"max_calls": 40}, n=40).run()
    assert 0 < limited.refusals <= 20
    checked(trials)


def test_retry_after_is_obeyed_in_full_by_every_call(trials, provide):
    times = []

    def script(step, n):
        times.append(time.monotonic())
        return error(429, "rate_limit_error", **{"retry-after-ms": "600"}) if len(times) == 1 else None

    provide(Provider(script))
    trials.write_plan({"concurrency": 1}).run()
    assert times[1] - times[0] >= 0.6


@pytest.mark.parametrize("fault", [OVERLOADED, error(500)])
def test_an_outage_is_waited_out_with_one_probe_at_a_time(trials, provide, fault):
    provider = provide(Provider(lambda step, n: fault if len(provider.steps) <= 16 + 20 else None))
    trials.write_plan(n=20).run()
    assert len(provider.steps) == 16 + 20 + 20
    assert any(line.startswith("Outage: ") and "one call at a time" in line for line in trials.said)
    checked(trials)


def test_the_default_waits_cover_half_an_hour():
    waits = [back_off(Operations(), probe + 1) for probe in range(Operations().retries)]
    assert sum(waits) > 1800
    assert len(waits) < 30


def test_an_outage_that_does_not_end_stops_the_run_after_few_attempts(trials, provide):
    provider = provide(Provider(lambda step, n: OVERLOADED))
    with pytest.raises(RunStopped, match="failed 25 times in a row"):
        trials.write_plan(n=100).run()
    assert len(provider.steps) <= 16 + 25
    with pytest.raises(InputError, match="none of its calls was rejected"):
        drop_units(trials.ledger, ["t0"], "It is inconvenient")


def test_a_server_that_was_never_reached_is_not_waited_for(trials):
    with pytest.raises(RunStopped, match=r"failed 6 times in a row.*ConnectError"):
        trials.write_plan().run()


def test_a_spent_quota_stops_the_run_at_once(trials, provide):
    provider = provide(Provider(lambda step, n: error(429, "insufficient_quota", **{"retry-after": "900"})))
    with pytest.raises(RunStopped, match=r"quota .* is spent"):
        trials.write_plan({"concurrency": 1}).run()
    assert len(provider.steps) == 1


@pytest.mark.parametrize(("fault", "attempts"), [(REJECTED, 1), (error(500), 6), (None, 3)])
def test_a_unit_that_always_fails_is_set_aside_tried_again_and_dropped(trials, provide, fault, attempts):
    release = threading.Event()
    provider = provide(Provider(lambda step, n: (fault or release.wait()) if step == "ask/0/0" else None))
    trials.write_plan({"concurrency": 1, "timeout_seconds": 30 if fault else 0.3, "max_calls": 20}, n=4)
    try:
        for runs in (1, 2):
            with pytest.raises(RunStopped, match=r"1 trial was set aside \(t0\).*studyledger drop"):
                trials.run()
            assert (provider.steps.count("ask/0/0"), status(trials.ledger).finished_units) == (
                runs * attempts,
                3,
            )
    finally:
        provider.script = lambda step, n: None
    assert "t0" in status(trials.ledger).paused
    assert "t0" in checked(trials)["set_aside"]
    with pytest.raises(InputError, match="t1 cannot be dropped: it has finished"):
        drop_units(trials.ledger, ["t0", "t1"], "Too long")
    assert start("drop", trials.ledger, "t0", "--reason", "Too long").wait() == 0
    trials.run()
    assert (status(trials.ledger).stage, provider.steps.count("ask/0/0")) == ("finished", 2 * attempts)
    assert '"Too long"' in checked(trials)["set_aside"]


def test_many_adjacent_failures_do_not_stop_a_run_whose_other_calls_are_only_slow(trials, provide):
    trials.write_plan(n=40)
    provide(Provider(lambda step, n: REJECTED if 0 < int(step.split("/")[1]) < 30 else time.sleep(0.5)))
    with pytest.raises(RunStopped, match="29 trials were set aside"):
        trials.run()
    assert status(trials.ledger).finished_units == 11


def test_when_every_call_is_rejected_the_run_stops_early_and_nothing_may_be_dropped(trials, provide):
    provider = provide(Provider(lambda step, n: REJECTED))
    with pytest.raises(RunStopped, match=r"every call .* fails.*too long"):
        trials.write_plan(n=500).run()
    assert len(provider.steps) <= 16 + 10
    with pytest.raises(InputError, match="has answered no call at all"):
        drop_units(trials.ledger, ["t0"], "Too long")


def test_an_outage_of_500s_is_no_ground_for_a_drop(trials, provide):
    provide(Provider(lambda step, n: None if step == "ask/0/0" else error(500)))
    with pytest.raises(RunStopped):
        trials.write_plan({"concurrency": 1, "retries": 2}).run()
    with pytest.raises(InputError, match="could be an outage"):
        drop_units(trials.ledger, ["t1"], "It is inconvenient")


def test_a_dropped_unit_inside_another_lets_that_one_finish(trials, provide):
    provide(Provider(lambda step, n: REJECTED if step == "ask/1/1" else None))
    inner = 'run.each({f"t{number}": number for number in range(plan.n)}, trial)'
    trials.file.write_text(SOURCE.replace(inner, f'run.unit("all", lambda: {inner})'))
    with pytest.raises(RunStopped, match=r"set aside \(t1\)"):
        trials.write_plan(turns=2).run()
    with pytest.raises(InputError, match="all cannot be dropped"):
        drop_units(trials.ledger, ["all"], "Too long")
    drop_units(trials.ledger, ["t1"], "Too long")
    trials.run()
    assert "t1" in checked(trials)["set_aside"]
    copy, withholding = trials.ledger.parent / "copy", ("--withhold-text", "--reason", "Private")
    assert start("publish", trials.ledger, "--study", trials.file, "-o", copy, *withholding).wait() == 0
    assert violations(audit(copy / trials.ledger.name, study=trials.file)) == set()


def test_a_drop_for_failures_that_are_not_the_units_own_fails_the_audit(trials, provide):
    provide(Provider(lambda step, n: error(401) if step == "ask/1/0" else None))
    with pytest.raises(RunStopped):
        trials.write_plan({"concurrency": 1}).run()
    logged = events(trials.ledger)
    data = {"unit": "t1", "cause": "set_aside", "detail": "", "evidence": len(logged) - 1, "reason": "Odd"}
    rewrite(trials.ledger, [*logged, {**logged[-1], "type": "unit.dropped", "key": "unit/t1", "data": data}])
    assert violations(audit(trials.ledger, study=trials.file)) == {"unjustified_drop"}


def test_cut_replies_pause_the_run_once_and_are_counted_everywhere(trials, provide):
    def script(step, n):
        number = int(step.split("/")[1])
        return message(
            "" if number == 1 else "Yes, be", stop_reason="max_tokens" if number % 4 else "end_turn"
        )

    provider = provide(Provider(script))
    analysis = "from studyledger.analyses import summary\nanalyse = lambda db, plan: summary(db, 'Done')"
    trials.file.write_text(f"{SOURCE}\n{analysis}")
    with pytest.raises(RunStopped, match="15 of the first 20 replies"):
        trials.write_plan({"concurrency": 1}, n=60).run()
    assert len(provider.steps) == 20
    trials.run()
    counted = "Of 60 replies, 45 were cut short and 1 was empty."
    assert any(counted in line for line in trials.said)
    assert (status(trials.ledger).truncated, status(trials.ledger).empty) == (45, 1)
    assert counted in str(status(trials.ledger))
    assert counted in checked(trials)["truncated"]
    assert counted in analyse(trials.ledger, study=trials.file).disclosure


@pytest.mark.parametrize("api", ["anthropic", "openai-chat", "openai-responses", "gemini"])
def test_a_long_request_is_streamed_past_the_time_out_and_paid_once(trials, api):
    stand_in = StandIn(Sandbox())

    def talk(connection):
        head, body = read_request(connection)
        path, headers = head.split()[1].decode().partition("?")[0], {"anthropic-version": "2023-06-01"}
        reply = stand_in(Request("POST", path, {"alt": "sse"}, headers, body))
        connection.sendall(STREAM)
        for _ in range(14):
            connection.sendall(chunk(b": still thinking\n\n"))
            time.sleep(0.05)
        connection.sendall(chunk(reply.body) + chunk(b""))

    with raw_server(talk) as port:
        prices = {"input_usd_per_million": 1, "output_usd_per_million": 1}
        address = f"http://127.0.0.1:{port}{wire_format(api).prefix}"
        model = {"name": "m", "api": api, "base_url": address, "max_tokens": 4097, **prices}
        trials.write_plan({"timeout_seconds": 0.5}, n=1, model=model).run()
    assert stand_in.requests == 1
    assert events(trials.ledger, "unit.finished")[0]["data"]["result"] in ("Yes", "No")


def test_replies_without_token_counts_are_held_at_their_ceiling_and_the_run_says_so(trials, provide):
    provide(Provider(lambda step, n: message("Yes", usage=None)))
    with pytest.raises(RunStopped, match=r"The cap counts \$0.04.* did not report"):
        trials.write_plan({"max_usd": 0.05}).run()
    assert any("2 calls, $0.0000 and up to $0.04" in line for line in trials.said)
    checked(trials)


def test_one_providers_words_for_a_block_are_not_given_as_those_of_all(trials, provide):
    provide(Provider(lambda step, n: BLOCK if step == "ask/0/0" else message(stop_reason="content_filter")))
    trials.write_plan().run()
    assert "(for 1 of them, invalid_request_error" in checked(trials)["content_filter"]
