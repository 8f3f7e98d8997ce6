"""`record`, on programs that know nothing of it."""

import os
import signal
import subprocess
import sys
import threading
import venv

import pytest
from support import STUDYLEDGER, cli, events
from support.record_server import ASK, KEY, MESSAGE, busy, provider, recorded, stages

from studyledger.ledger import Ledger, Response
from studyledger.ledger.record.launch import record
from studyledger.schemas.errors import InputError

ASKED, ANSWERED = ("model.requested", 1), ("model.responded", 1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "it's [calls].jsonl"


def run(path, script, *replies, **options):
    file = path.with_name("script.py")
    file.write_text(f"import os, sys\nASK = {ASK!r}\n{script}", encoding="utf-8")
    with provider(*replies) as (address, seen):
        env = {"ANTHROPIC_BASE_URL": address, "ANTHROPIC_API_KEY": KEY, **options.pop("env", {})}
        return cli("record", path.name, "--", sys.executable, file, env=env, cwd=path.parent, **options), seen


FAMILY = """
import asyncio, multiprocessing, subprocess
from anthropic import Anthropic, AsyncAnthropic

def call(name):
    print(Anthropic().messages.create(**ASK, system=name).content[0].text, flush=True)

if sys.argv[1:]:
    call("child with its own environment")
else:
    os.chdir("/")
    call("parent")
    asyncio.run(AsyncAnthropic().messages.create(**ASK, system="async"))
    forked = multiprocessing.get_context("fork").Process(target=call, args=["forked"])
    forked.start()
    forked.join()
    own = {name: os.environ[name] for name in ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")}
    subprocess.run([sys.executable, __file__, "child"], env={**own, "PYTHONPATH": "lib"}, check=True)
    sys.exit(7)
"""


def test_a_program_and_its_children_are_recorded_and_its_status_is_passed_on(path):
    done, seen = run(path, FAMILY, busy(409), status=7)
    assert done.stdout == "À Paris\n" * 3
    assert "recorded 5 attempts." in done.stderr
    names = [event["data"]["request"]["system"] for event in recorded(path)[::2]]
    assert names == ["parent", "parent", "async", "forked", "child with its own environment"]
    assert [attempt for _, attempt in stages(path)[1::2]] == [1, 2, 1, 1, 1]
    assert len(seen) == 5


@pytest.mark.parametrize(
    ("end", "status", "outcome"),
    [("", 0, "model.failed"), ("os.kill(os.getpid(), 9)", 137, "model.interrupted")],
)
def test_a_call_that_is_open_when_the_program_ends_has_an_outcome(path, end, status, outcome):
    script = f"import anthropic\nkept = anthropic.Anthropic().messages.create(**ASK, stream=True)\n{end}"
    run(path, script, status=status)
    assert stages(path) == [ASKED, (outcome, 1)]


OUTLIVED = """
import httpx2, signal, threading

def call(name):
    httpx2.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json={**ASK, "system": name}, timeout=60)

if os.fork() == 0:
    call("stays")
else:
    threading.Thread(target=call, args=["dies"]).start()
    input()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_child_that_outlives_the_command_logs_its_own_outcome_and_no_other(path):
    both_arrived, release = threading.Barrier(3, timeout=60), threading.Event()

    def slow(request):
        both_arrived.wait()
        release.wait(60)
        return Response(200, MESSAGE)

    command = [STUDYLEDGER, "record", path, "--", sys.executable, "-c", f"import os\nASK = {ASK!r}{OUTLIVED}"]
    with provider(slow, slow) as (address, _):
        env = {**os.environ, "ANTHROPIC_BASE_URL": address}
        with subprocess.Popen(command, stdin=-1, stderr=-1, env=env, text=True) as process:
            both_arrived.wait()
            process.stdin.write("\n")
            process.stdin.flush()
            process.wait()
            release.set()
            said = process.stderr.read()  # The child holds the pipe open until it ends.
    names = {event["key"]: event["data"]["request"]["system"] for event in recorded(path)[:2]}
    outcomes = [(names[event["key"]], event["type"]) for event in recorded(path)[2:]]
    assert outcomes == [("dies", "model.interrupted"), ("stays", "model.responded")]
    assert "1 of them interrupted" in said and "with 1 attempt under way" in said


def test_a_client_that_the_program_records_itself_is_logged_once(path):
    script = f"""
import httpx
from studyledger.ledger import record_httpx
client = record_httpx(httpx.Client(base_url=os.environ["ANTHROPIC_BASE_URL"]), {str(path)!r})
client.post("/v1/messages", json=ASK)
client.get("/other")
"""
    run(path, script)
    assert stages(path) == [ASKED, ANSWERED, ("http.requested", 1), ("http.responded", 1)]


def test_a_program_whose_calls_were_not_seen_is_told_what_could_be_the_reason(path):
    script = "import urllib.request as u\nu.urlopen(os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages', b'{}')"
    done, seen = run(path, script)
    assert len(seen) == 1 and stages(path) == []
    assert "NOTHING WAS RECORDED" in done.stderr and "urllib" in done.stderr


def test_the_program_keeps_its_input_path_and_sitecustomize_and_loads_no_sdk(path, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "sitecustomize.py").write_text("MINE = 'mine'")
    script = (
        "import sitecustomize\nprint(input(), sitecustomize.MINE, sys.path[1], 'anthropic' in sys.modules)"
    )
    done, _ = run(path, script, input="typed\n", env={"PYTHONPATH": str(tmp_path / "lib")})
    assert done.stdout == f"typed mine {tmp_path / 'lib'} False\n"


def test_a_python_without_the_recorder_does_not_run_the_program(path, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    done = cli("record", path, "--", tmp_path / "bare" / "bin" / "python", "-c", "print('ran')", status=2)
    assert done.stdout == ""
    assert "cannot load the recorder" in done.stderr


@pytest.mark.parametrize("options", [["-I"], ["-uE"], ["-X", "utf8", "-S"], ["-Wignore", "-sI"]])
def test_options_that_hide_the_recorder_are_refused(path, tmp_path, options):
    script = tmp_path / "script"
    script.write_text(f"#!{sys.executable} {' '.join(options)}\n")
    script.chmod(0o755)
    for command in ([sys.executable, *options, "x.py"], ["env", "python3", *options], [str(script)]):
        with pytest.raises(InputError, match="would not load the recorder"):
            record(path, command)
    assert not path.exists()


def test_the_programs_own_options_are_not_pythons(path, tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#!{sys.executable}\n")
    script.chmod(0o755)
    for command in ([sys.executable, "-Wignore::ImportWarning", "-c", "", "-I"], [str(script), "-I"]):
        assert record(path, command) == (0, 0, 0, True, 0)


def test_a_command_that_hides_the_recorder_is_reported(path):
    assert "NOTHING WAS RECORDED" in cli("record", path, "--", "env", "-i", sys.executable, "-c", "").stderr


def test_a_missing_command_a_study_and_a_damaged_ledger_run_nothing(path):
    assert "python x.py" in cli("record", path, "--", "x.py", status=2).stderr
    with Ledger(path) as ledger:
        ledger.append_many([("note.added", {"n": 1}), ("study.registered", {}), ("note.added", {})])
    done = cli("record", path, "--", "echo", "ran", status=2)
    assert (done.stdout, len(events(path))) == ("", 4)
    assert "registered study" in done.stderr
    path.write_bytes(path.read_bytes().replace(b'"n":1', b'"n":2'))
    assert cli("record", path, "--", "echo", "ran", status=1).stdout == ""


@pytest.mark.parametrize(("number", "send"), [(signal.SIGTERM, os.kill), (signal.SIGINT, os.killpg)])
def test_a_signal_reaches_the_program_which_decides_the_status(path, number, send):
    script = (
        f"import signal, sys; signal.signal({number:d}, lambda *_: sys.exit(5)); print(flush=True); input()"
    )
    command = [STUDYLEDGER, "record", path, "--", sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, start_new_session=True) as process:
        process.stdout.readline()
        send(process.pid, number)
        assert process.wait() == 5
