import fcntl
import os
import shutil
import struct
import subprocess
import sys

import pytest

from studyledger.ledger import Ledger, verify
from studyledger.ledger.runner.lock import is_running, sole_runner
from studyledger.schemas import InputError


def flock_as_on_nfs(fd, how):
    """NFS and macOS take a flock for a lock on every byte of the file."""
    kind = {fcntl.LOCK_SH: fcntl.F_RDLCK, fcntl.LOCK_EX: fcntl.F_WRLCK, fcntl.LOCK_UN: fcntl.F_UNLCK}
    command = fcntl.F_OFD_SETLK if how & fcntl.LOCK_NB else fcntl.F_OFD_SETLKW
    fcntl.fcntl(fd, command, struct.pack("hhqqi4x", kind[how & ~fcntl.LOCK_NB], 0, 0, 0, 0))


@pytest.fixture(params=["local disk", "simulated NFS"])
def ledger(request, tmp_path, monkeypatch):
    if request.param == "simulated NFS":
        monkeypatch.setattr(fcntl, "flock", flock_as_on_nfs)
    Ledger(tmp_path / "a.jsonl").close()
    return tmp_path / "a.jsonl"


def test_no_other_name_and_no_deleted_file_lets_a_second_runner_in(ledger, tmp_path):
    (tmp_path / "other").mkdir()
    hard, soft = tmp_path / "other/hard.jsonl", tmp_path / "soft.jsonl"
    os.link(ledger, hard)
    soft.symlink_to(ledger)
    with sole_runner(ledger):
        for hidden in tmp_path.glob(".*"):
            hidden.unlink()
        for name in (ledger, hard, soft):
            assert is_running(name)
            with pytest.raises(InputError, match="Another process is running"), sole_runner(name):
                pass
    assert not is_running(ledger)
    with sole_runner(hard):
        assert is_running(ledger)


def test_a_run_leaves_appends_reads_and_copies_alone(ledger, tmp_path):
    copy = shutil.copy(ledger, tmp_path / "copy.jsonl")
    with sole_runner(ledger), sole_runner(copy), Ledger(ledger) as writer:
        writer.append("note", {})
        assert verify(ledger).events == 2
        assert is_running(ledger)


def test_the_lock_holds_against_another_user_folder_and_ends_with_a_kill(tmp_path):
    Ledger(path := tmp_path / "a.jsonl").close()
    hold = (
        "import sys, pathlib; from studyledger.ledger.runner.lock import sole_runner\n"
        "with sole_runner(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    env = {**os.environ, "STUDYLEDGER_HOME": str(tmp_path / "home")}
    with subprocess.Popen(
        [sys.executable, "-c", hold, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
    ) as runner:
        runner.stdout.readline()
        with pytest.raises(InputError, match="Another process is running"), sole_runner(path):
            pass
        runner.kill()
    assert not is_running(path)
