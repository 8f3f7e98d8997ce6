"""The code on the pages about the log runs as it stands."""

import re
import shlex
import subprocess
import sys

import pytest
from support import ROOT, cli
from support.logfaults import make, rehash

from studyledger.ledger import verify


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s,
        lambda s: b"\xef\xbb\xbf" + s.replace(b"\n", b"\r\n") + b"\r\n",
        lambda s: s[:-1],
        lambda s: s[:-2],
        lambda s: b"",
        lambda s: s.replace(b'"n":1', b'"n":7'),
        lambda s: s.replace(s.split(b"\n")[1] + b"\n", b""),
        lambda s: s.replace(b"\n", b"\n\n", 1),
        lambda s: rehash(s.replace(b'"format":1', b'"format":2')),
    ],
)
def test_the_verifier_of_the_specification_agrees_with_verify(tmp_path, change):
    [code] = blocks("reference/format.md", "python")
    path = make(tmp_path / "a.jsonl")
    path.write_bytes(change(path.read_bytes()))
    done = subprocess.run([sys.executable, "-I", "-S", "-c", code, path], capture_output=True, text=True)
    found = verify(path)
    expected = (
        f"ok, {found.events} events, head {found.head}" if found.ok else f"line {found.first_bad_line} is bad"
    )
    assert (done.returncode == 0, done.stdout + done.stderr) == (found.ok, expected + "\n")


def test_the_python_example_prints_what_it_says(tmp_path):
    [code] = blocks("reference/log.md", "python")
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert code.endswith(f"# {printed}")


def test_the_commands_of_the_checkpoint_page_run(tmp_path):
    make(tmp_path / "study.jsonl")
    for line in "".join(blocks("reference/checkpoints.md", "sh")).splitlines():
        command, _, target = line.partition(" > ")
        printed = cli(*shlex.split(command)[1:], cwd=tmp_path).stdout
        if target:
            (tmp_path / target).write_text(printed, "utf-8")
    assert "signed by lab" in printed
