"""An audit on several cores finds exactly what an audit on one does."""

import os
import random
import sys
import threading
from copy import deepcopy

import pytest
from support import events
from support.own_studies import write_study
from support.runs import rewrite, violations

from studyledger.analyses import audit
from studyledger.analyses.auditor import checks, forks, lines, shares
from studyledger.ledger import Ledger, Plan, Size, Study, run_study

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the audit forks only on Linux")


class Nested(Plan):
    def size(self):
        return Size(unit="trial", units=9, calls=7)


def nested(key="ask/{}".format, then=lambda: None):
    async def protocol(run, plan):
        async def trial(name):
            text = (await run.ask(key(name), f"Say {name}.")).text
            then()
            await run.log("trial.scored", name, length=len(text))
            return len(text)

        async def block(name):
            return sum(await run.each([f"{name}{n}" for n in range(2)], trial))

        await run.ask("last", f"The sums are {await run.each('abc', block)}.")

    return Study("nested", Nested, protocol)


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    run_study(path := tmp_path_factory.mktemp("nested") / "a.jsonl", study=nested(), sandbox=True)
    return events(path)


@pytest.fixture
def on_cores(monkeypatch):
    """Gives the audit, which must equal that on one core, and whether the shares alone decided it."""

    def both(path, study):
        alone, executed_here, reexecute = audit(path, study=study), [], checks.reexecute
        with monkeypatch.context() as patch:
            for module in (lines, shares):
                patch.setattr(module, "cores_for", lambda events: 3)
            patch.setattr(checks, "reexecute", lambda *a, **k: executed_here.append(1) or reexecute(*a, **k))
            assert vars(audit(path, study=study)) == vars(alone)
        return alone, not executed_here

    return both


def test_the_shares_decide_an_honest_ledger_wherever_it_ends(tmp_path, logged, on_cores):
    kinds = set()
    for end in range(len(logged), len(logged) - 24, -2):
        found, by_shares = on_cores(rewrite(tmp_path / f"{end}.jsonl", logged[:end]), nested())
        assert found.ok and by_shares
        kinds |= {deviation.kind for deviation in found.deviations}
    assert "completed" in kinds


def test_a_note_of_the_user_is_disclosed_by_the_shares(tmp_path, logged, on_cores):
    with Ledger(path := rewrite(tmp_path / "a.jsonl", logged)) as writer:
        writer.append("note.added", {"text": "Looks fine."})
    found, by_shares = on_cores(path, nested())
    assert by_shares and [deviation.kind for deviation in found.deviations] == ["added_events"]


FORGERIES = {
    "removed": lambda log, at: log.pop(at),
    "repeated": lambda log, at: log.insert(at, deepcopy(log[at])),
    "stray": lambda log, at: log.insert(at, {**deepcopy(log[at]), "key": "stray"}),
    "moved": lambda log, at: log[at]["data"].update(_unit="elsewhere"),
    "widened": lambda log, at: log[at]["data"].update(further=1),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forgery_gives_the_same_findings(tmp_path, logged, on_cores, forgery):
    steps = [at for at, event in enumerate(logged) if "_unit" in event["data"]]
    for at in random.Random(forgery).sample(steps, 4):
        FORGERIES[forgery](forged := deepcopy(logged), at)
        assert not on_cores(rewrite(tmp_path / f"{at}.jsonl", forged), nested())[0].ok


def test_a_key_that_units_of_two_shares_use_is_found(tmp_path, logged, on_cores):
    def key(name):
        return "ask/a0" if name == "a1" else f"ask/{name}"

    forged = [{**event, "key": "ask/a0"} if event["key"] == "ask/a1" else event for event in logged]
    assert "protocol_error" in violations(on_cores(rewrite(tmp_path / "a.jsonl", forged), nested(key))[0])


@pytest.mark.parametrize("trouble", [lambda: os._exit(1), lambda: threading.Event().wait()])
def test_a_share_that_dies_or_hangs_costs_only_time(tmp_path, logged, on_cores, monkeypatch, trouble):
    monkeypatch.setattr(shares, "PATIENCE_SECONDS", 1)
    parent = os.getpid()
    study = nested(then=lambda: os.getpid() == parent or trouble())
    found, by_shares = on_cores(rewrite(tmp_path / "a.jsonl", logged), study)
    assert found.ok and not by_shares


def test_a_refused_fork_costs_only_time(tmp_path, logged, on_cores, monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    found, by_shares = on_cores(rewrite(tmp_path / "a.jsonl", logged), nested())
    assert found.ok and not by_shares


def test_a_study_in_a_file_is_shared_out(tmp_path, on_cores):
    (tmp_path / "prompt.txt").write_text("Hello")
    study = write_study(tmp_path, "await run.ask(f'a/{n}', Path('prompt.txt').read_text())")
    run_study(path := tmp_path / "a.jsonl", study=study, sandbox=True)
    found, by_shares = on_cores(path, study)
    assert found.ok and by_shares


def test_only_valid_lines_are_marked_ahead(tmp_path, logged):
    forged = deepcopy(logged)
    forged[at := [event["type"] for event in logged].index("model.responded")]["data"]["attempt"] = "1"
    end = checks.verify(path := rewrite(tmp_path / "a.jsonl", forged)).end
    lines._mark_valid(path, lines.Position(0, 0, ""), end, lines.EVENTS, marks := bytearray(end.seq + 1))
    assert [seq for seq, mark in enumerate(marks) if not mark] == [0, at + 1]


def test_nothing_is_forked_beside_a_thread():
    counted = []
    (thread := threading.Thread(target=lambda: counted.append(forks.cores_for(10**6)))).start()
    thread.join()
    assert counted == [1]
