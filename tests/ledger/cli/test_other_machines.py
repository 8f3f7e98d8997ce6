"""Machines unlike the one that runs the tests. Windows and macOS are simulated only."""

import errno
import os
import resource
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from support import ROOT, cli
from support.replay_ledgers import append, notes

from studyledger.analyses import summary
from studyledger.ledger import Ledger, verify
from studyledger.ledger.log import disk
from studyledger.ledger.log.writer import WriteFailed
from studyledger.replay import open_tables

WITHOUT_POSIX = """
import asyncio, os, signal, subprocess, sys, tempfile, uuid  # The standard library knows its real system.
sys.modules.update(fcntl=None, resource=None, termios=None)
for name in "pread pwrite fdatasync register_at_fork fork killpg getuid sched_getaffinity".split():
    delattr(os, name)
for name in "SIGHUP SIGKILL SIGPIPE SIGQUIT SIGALRM SIGCONT SIGTSTP SIGUSR1".split():
    delattr(signal, name)
from studyledger.ledger.cli.root import main
for command in sys.argv[1:]:
    sys.argv[1:] = command.split("|")
    try:
        main()
    except SystemExit as end:
        print("status", end.code)
"""


def test_a_reader_needs_nothing_that_windows_lacks(tmp_path):
    shutil.copy(ROOT / "tests/format1/contagion.jsonl", tmp_path / "a.jsonl")
    reading = ["verify", "tail", "status", "audit", "analyse", "report"]
    commands = [*(f"{name}|a.jsonl" for name in reading), "sql|a.jsonl|FROM units", "append|a.jsonl|note"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_POSIX, *commands],
        cwd=tmp_path,
        input="{}",
        capture_output=True,
        text=True,
    )
    statuses = [line[7:] for line in done.stdout.splitlines() if line.startswith("status ")]
    assert statuses == ["0"] * 7 + ["2"], done.stderr
    assert "On Windows, use WSL" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("code", [errno.ENOTSUP, errno.EINVAL, errno.ENOTTY, errno.EIO])
def test_a_volume_without_full_syncs_gets_plain_ones_but_a_failed_sync_fails(tmp_path, monkeypatch, code):
    def refuse(fd, command):
        raise OSError(code, os.strerror(code))

    with Ledger(tmp_path / "a.jsonl") as ledger:
        monkeypatch.setattr(disk, "FULL_SYNC", 51)
        monkeypatch.setattr(disk.fcntl, "fcntl", refuse)
        monkeypatch.setattr(os, "fsync", (synced := []).append)
        if code == errno.EIO:
            with pytest.raises(WriteFailed):
                ledger.append("note", {})
        else:
            ledger.append("note", {})
    assert len(synced) == verify(ledger.path).events - 1 == (code != errno.EIO)


def test_a_terminal_gets_escapes_for_what_its_encoding_lacks(tmp_path):
    path = append(tmp_path / "a.jsonl", ("note", {"text": "東京"}))
    assert r"\u6771\u4eac" in cli("tail", path, env={"PYTHONIOENCODING": "cp1252"}).stdout


def test_under_a_memory_limit_a_query_works_or_gets_one_line(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    path = append(tmp_path / "a.jsonl", *notes(1))
    query = "SELECT current_setting('memory_limit') FROM events"
    assert "512.0 MiB" in cli("sql", path, query, preexec_fn=limit).stdout
    done = cli("sql", path, "SELECT repeat('x', 3000000000)", status=2, preexec_fn=limit)
    assert len(done.stderr.splitlines()) == 1 and "not enough memory" in done.stderr


def test_a_notebook_needs_no_ipywidgets(tmp_path):
    """DuckDB takes this for Jupyter."""
    notebook = """
import sys, types
shell = types.SimpleNamespace(config={"IPKernelApp": {}})
sys.modules.update(IPython=types.ModuleType("IPython"), ipywidgets=None)
vars(sys.modules["IPython"]).update(get_ipython=lambda: shell)
sys.modules["IPython.display"] = sys.modules["IPython"].display = types.ModuleType("IPython.display")
from studyledger.replay import open_tables
db = open_tables(sys.argv[1])
print(db.execute("SELECT count(*) FROM events").fetchone())
db.execute("SET enable_progress_bar = false")
"""
    path = append(tmp_path / "a.jsonl", *notes(1))
    done = subprocess.run([sys.executable, "-c", notebook, path], capture_output=True, text=True)
    assert done.stdout == "(2,)\n" and "ipywidgets" in done.stderr


def test_a_summary_takes_pandas_frames_with_text_and_keeps_their_labels(tmp_path):
    scores = pd.DataFrame({"arm": ["b", "a", "a", None], "score": [1, 2, 4, 8]})
    with open_tables(append(tmp_path / "a.jsonl", *notes(1))) as db:
        frames = summary(
            db, "", some=scores[2:], means=scores.groupby("arm").mean(), counts=scores.arm.value_counts()
        ).frames
    assert frames["some"].rows() == [("a", 4), (None, 8)]
    assert frames["means"].rows() == [("a", 3.0), ("b", 1.0)]
    assert frames["counts"].rows() == [("a", 2), ("b", 1)]
