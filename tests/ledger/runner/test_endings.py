"""However a run is told to end, the replies on their way are logged, and none is paid for twice."""

import os
import pty
import signal
import subprocess
import threading
import time

import pytest
from support import STUDYLEDGER, events
from support.own_studies import only_for_real, write_study
from support.runs import Provider, message, small_plan, start, wait_until

from studyledger.analyses import audit
from studyledger.ledger import run_study
from studyledger.schemas import InputError, RunStopped


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "study.jsonl"


def ends_well(ledger, provider, calls, **study):
    assert not events(ledger, "model.interrupted")
    assert events(ledger)[-1]["data"]["cause"] == "interrupt"
    run_study(ledger, confirm=lambda *_: None, **study)
    assert len(provider.steps) == len(set(provider.steps)) == calls
    assert audit(ledger, **study).ok


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_is_like_ctrl_c_even_if_it_comes_twice(tmp_path, ledger, provide, number):
    release = threading.Event()
    provider = provide(Provider(lambda step, n: release.wait(30) and None))
    default = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    with start("run", ledger, "--plan", small_plan(tmp_path), **default) as runner:
        wait_until(lambda: len(provider.steps) == 9)
        runner.send_signal(number)
        assert any("Waiting for the replies" in line for line in runner.stderr)
        runner.send_signal(number)
        release.set()
        assert runner.wait(60) == 3
    ends_well(ledger, provider, 18)


def test_a_terminal_that_closes_is_like_ctrl_c(tmp_path, ledger, provide):
    release = threading.Event()
    provider = provide(Provider(lambda step, n: release.wait(30) and None))
    ours, theirs = pty.openpty()
    command = [STUDYLEDGER, "run", ledger, "--plan", small_plan(tmp_path), "--yes"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs) as runner:
        wait_until(lambda: len(provider.steps) == 9)
        os.close(ours), os.close(theirs)
        wait_until(lambda: os.readlink(f"/proc/{runner.pid}/fd/2") == os.devnull, 20)
        time.sleep(0.1)
        release.set()
        assert runner.wait(60) == 3
    ends_well(ledger, provider, 18)


@pytest.mark.parametrize(
    "how", ["stop()", "await asyncio.gather(later(stop))", "await run.gather(later(stop))"]
)
def test_sys_exit_in_a_protocol_is_like_ctrl_c(tmp_path, ledger, provide, monkeypatch, how):
    def script(step, n):
        wait_until(lambda: len(provider.steps) == 6)
        time.sleep(0.3 * (step != "a/0"))
        return message("Paris")

    provider = provide(Provider(script))
    top = "import os\nasync def later(f): f()\ndef stop():\n    if os.environ.get('STOP'): sys.exit(1)"
    study = write_study(
        tmp_path, f"if (await run.ask(f'a/{{n}}', 'x')).text == 'Paris' and n == 0: {how}", top=top
    )
    monkeypatch.setenv("STOP", "1")
    with pytest.raises(RunStopped, match="asked to exit"):
        run_study(ledger, study=study)
    monkeypatch.delenv("STOP")
    ends_well(ledger, provider, 6, study=study)


def test_a_prompt_that_holds_a_key_is_neither_sent_nor_logged(tmp_path, ledger, provide):
    provider = provide(Provider())
    trial = only_for_real("os.environ['ANTHROPIC_API_KEY']")
    with pytest.raises(RunStopped, match="holds the key in ANTHROPIC_API_KEY"):
        run_study(ledger, study=write_study(tmp_path, trial, top="import os"))
    assert not any(step.startswith("b/") for step in provider.steps)
    assert os.environ["ANTHROPIC_API_KEY"].encode() not in ledger.read_bytes()


def test_a_key_that_json_escapes_is_found_in_a_plan_too(tmp_path, ledger, monkeypatch):
    monkeypatch.setenv("LAB_KEY", key := 'dummy"key-with-a-quote-12345')
    with pytest.raises(InputError, match="holds the key in LAB_KEY"):
        run_study(ledger, small_plan(tmp_path, sandbox={"block": [key]}), sandbox=True)
    assert not ledger.exists()
