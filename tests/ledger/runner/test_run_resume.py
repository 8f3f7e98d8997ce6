"""Registering, resuming, amending and stopping a run."""

import json
import signal
import threading

import pytest
from support import cli, events
from support.runs import Provider, incidents, rewrite, small_plan, start, wait_until

from studyledger.analyses import audit
from studyledger.ledger import run_study, status, stop_study
from studyledger.ledger.log import disk
from studyledger.ledger.sandbox.server import serve
from studyledger.ledger.study.definition import find_study
from studyledger.schemas import InputError, RunStopped
from studyledger.schemas.peer_review.plan import PeerReviewPlan, ReviewSandbox


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "study.jsonl"


def pilot(ledger, plan, **options):
    with pytest.raises(RunStopped, match="limit of 1"):
        run_study(ledger, plan, limit=1, **options)


def holding(release):
    """A provider that keeps the second generation waiting."""
    return Provider(lambda step, n: step.split("/")[2] == "1" and release.wait() and None)


def test_a_killed_run_asks_again_only_what_had_no_outcome(tmp_path, ledger, provide):
    provider, plan = provide(holding(release := threading.Event())), small_plan(tmp_path)
    with start("run", ledger, "--plan", plan) as runner:
        wait_until(lambda: len(provider.steps) == 18)
        assert status(ledger).stage == "running"
        assert "Another process" in cli("run", ledger, status=2).stderr
        runner.kill()
    release.set()
    assert "Head: event" in cli("run", ledger, "--plan", plan).stdout
    assert sorted(provider.steps[18:]) == sorted(step for step in provider.steps[:18] if step[10] == "1")
    assert len(events(ledger, "model.interrupted")) == 9
    assert [(d.kind, d.allowed) for d in incidents(audit(ledger))] == [("interrupted", True)]
    before = ledger.read_bytes()
    assert "No call was made" in cli("run", ledger, "--plan", plan).stderr
    assert (ledger.read_bytes(), len(provider.steps)) == (before, 27)


@pytest.mark.parametrize(("presses", "replies"), [(1, 6), (2, 3)])
def test_ctrl_c_waits_for_paid_replies_unless_pressed_twice(tmp_path, ledger, provide, presses, replies):
    provider = provide(holding(release := threading.Event()))
    plan = small_plan(tmp_path, n=1, generations=3)
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with start("run", ledger, "--plan", plan, **default) as runner:
        wait_until(lambda: len(provider.steps) == 6)
        runner.send_signal(signal.SIGINT)
        assert any("Waiting for the replies" in line for line in runner.stderr)
        runner.send_signal(signal.SIGINT) if presses == 2 else release.set()
        assert (runner.wait(60), "Traceback" in runner.stderr.read()) == (3, False)
    release.set()
    assert len(events(ledger, "model.responded")) == replies
    run_study(ledger)
    assert (len(provider.steps), audit(ledger).ok) == (15 - replies, True)


def test_a_pilot_is_not_repeated_and_can_be_stopped_for_good(tmp_path, ledger, provide):
    provider, plan = provide(Provider()), small_plan(tmp_path)
    pilot(ledger, plan)
    pilot(ledger, plan)
    cli("stop", ledger, "--reason", "No budget left")
    run_study(ledger, plan)
    assert len(provider.steps) == 6
    found = audit(ledger)
    assert (found.ok, found.state, found.realized) == (True, "stopped", 1)
    assert "With 1 of 3 questions finished and 6 model replies" in incidents(found)[-1].text
    with pytest.raises(InputError, match="it is stopped"):
        stop_study(ledger, "Again")


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"agents": 4}, "agents: registered 3, now 4"),
        ({"analysis": {"resamples": 500}}, "analysis.resamples: registered 10000, now 500"),
        ({"model": {"temperature": 1}}, "model.temperature: registered 0.7, now 1.0"),
    ],
)
def test_design_and_analysis_never_change(tmp_path, ledger, change, shown):
    run_study(ledger, small_plan(tmp_path), register_only=True)
    before = ledger.read_bytes()
    with pytest.raises(InputError, match=shown):
        run_study(ledger, small_plan(tmp_path, **change), amend="Please")
    assert ledger.read_bytes() == before


def test_an_operational_change_needs_a_reason_and_is_logged_once(tmp_path, ledger):
    pilot(ledger, small_plan(tmp_path), sandbox=True)
    plan = small_plan(tmp_path, operations={"concurrency": 2})
    with pytest.raises(InputError, match=r"concurrency: registered 16, now 2\n.*--amend"):
        run_study(ledger, plan, sandbox=True)
    pilot(ledger, plan, sandbox=True, amend="Rate limits")
    run_study(ledger, plan, sandbox=True, amend="Rate limits")
    [amendment] = events(ledger, "study.amended")
    assert amendment["data"]["changes"] == [{"key": "operations.concurrency", "old": 16, "new": 2}]
    assert audit(ledger).ok


def test_an_amendment_can_change_a_name_that_holds_a_dot(tmp_path, ledger):
    for variable in ("OLD_KEY", "NEW_KEY"):
        plan = PeerReviewPlan(reviewers=["a.b"], platform={"reviewer_key_env": {"a.b": variable}})
        pilot(ledger, plan, sandbox=True, amend="A new key")
    assert (audit(ledger).ok, len(events(ledger, "study.amended"))) == (True, 1)


def test_a_change_of_software_is_logged(tmp_path, ledger):
    pilot(ledger, small_plan(tmp_path), sandbox=True)
    logged = events(ledger)
    logged[1]["data"]["versions"]["anthropic"] = "2.0.0"
    run_study(rewrite(ledger, logged), sandbox=True)
    found = audit(ledger)
    assert found.ok
    assert "anthropic from 2.0.0 to" in found.disclosure


@pytest.mark.parametrize("sandbox", [False, True])
def test_a_ledger_is_simulated_or_real_for_life(tmp_path, ledger, sandbox):
    run_study(ledger, small_plan(tmp_path), sandbox=sandbox, register_only=True)
    with pytest.raises(InputError, match="for life"):
        run_study(ledger, sandbox=not sandbox)


def test_nothing_is_registered_with_an_edited_battery_or_without_a_key(tmp_path, ledger, monkeypatch):
    plan = small_plan(tmp_path)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(InputError, match="ANTHROPIC_API_KEY"):
        run_study(ledger, plan)
    battery = tmp_path / "battery.jsonl"
    battery.write_text(battery.read_text().replace("secret1", "paris"))
    with pytest.raises(InputError, match="fingerprint"):
        run_study(ledger, plan, sandbox=True)
    assert not ledger.exists()


def test_register_only_prints_a_checkpoint_that_the_finished_ledger_extends(tmp_path, ledger):
    plan, note = small_plan(tmp_path), tmp_path / "registered.note"
    cli("keygen", "lab", cwd=tmp_path)
    done = cli("run", ledger, "--plan", plan, "--sandbox", "--register-only", "--key", tmp_path / "lab.key")
    note.write_text(done.stdout, encoding="utf-8")
    assert "Worst-case cost $" in done.stderr
    assert [e["type"] for e in events(ledger)[1:]] == [
        "study.registered",
        *["row.frozen"] * 3,
        "battery.frozen",
        "rehearsal.passed",
    ]
    run_study(ledger, sandbox=True)
    assert (
        "signed by lab"
        in cli("audit", ledger, "--checkpoint", note, "--public-key", tmp_path / "lab.pub").stdout
    )


def test_after_a_failed_sync_no_call_leaves(tmp_path, ledger, provide, monkeypatch):
    provider, plan, sync = provide(Provider()), small_plan(tmp_path, operations={"concurrency": 1}), disk.sync

    def fail_once(fd):
        if len(provider.steps) == 4:
            monkeypatch.setattr(disk, "sync", sync)
            raise OSError(5, "Input/output error")
        sync(fd)

    monkeypatch.setattr(disk, "sync", fail_once)
    with pytest.raises(RunStopped, match="Input/output error"):
        run_study(ledger, plan)
    assert len(provider.steps) == 4
    run_study(ledger, plan)
    assert (audit(ledger).ok, audit(ledger).realized) == (True, 3)


def test_a_run_goes_on_from_a_recovered_ledger_and_the_audit_says_so(tmp_path, ledger):
    run_study(ledger, small_plan(tmp_path), sandbox=True)
    lines = ledger.read_bytes().splitlines(keepends=True)
    ledger.write_bytes(b"".join([*lines[:30], b"\0" * 99 + b"\n", *lines[33:]]))
    cli("recover", ledger, "-o", mended := tmp_path / "mended.jsonl")
    run_study(mended, sandbox=True)
    found = audit(mended)
    assert (found.ok, found.realized) == (True, 3)
    assert "recovered_ledger" in [deviation.kind for deviation in found.deviations]


def test_a_recovered_run_sends_nothing_that_the_platform_may_have_had(tmp_path, ledger, monkeypatch):
    posts, values = [], {"reviewers": ["a"], "licences_per_session": 3}
    calm = {name: 0 for name in ReviewSandbox.model_fields if name.endswith("_rate")}
    services = find_study("peer-review", None).sandbox(PeerReviewPlan(**values, sandbox=calm), [])
    with serve(
        lambda r: posts.append((r.path, r.body)) if r.method == "POST" else None, *services
    ) as address:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
        platform = {"base_url": address, "key_env": "ANTHROPIC_API_KEY"}
        pilot(ledger, PeerReviewPlan(**values, platform=platform))
        ledger.write_bytes(ledger.read_bytes().replace(b'"licence.granted"', b'"licence.grunted"'))
        cli("recover", ledger, "-o", mended := tmp_path / "mended.jsonl")
        run_study(mended, yes=True)
    submissions = [path for path, _ in posts if "review" in path]
    assert len(submissions) == 3
    assert [event["data"]["cause"] for event in events(mended, "unit.dropped")] == ["submission_unknown"]
    assert (audit(mended).ok, audit(mended).realized) == (True, 2)


def test_a_ledger_that_git_checked_out_on_windows_can_be_resumed(tmp_path, ledger):
    pilot(ledger, small_plan(tmp_path), sandbox=True)
    ledger.write_bytes(b"\xef\xbb\xbf" + ledger.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    run_study(ledger, sandbox=True)
    assert (audit(ledger).ok, audit(ledger).realized) == (True, 3)


def test_status_gives_progress_spend_and_the_next_command(tmp_path, ledger, provide):
    provide(Provider())
    pilot(ledger, small_plan(tmp_path))
    text = cli("status", ledger).stdout
    assert "1 of 3 questions finished" in text
    assert "600 in, 60 out" in text
    assert f"studyledger run {ledger}" in text
    found = json.loads(cli("status", ledger, "--json").stdout)
    assert (found["usd"], found["head"]) == (0.0009, events(ledger)[-1]["hash"])
