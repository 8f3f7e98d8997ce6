"""What tests of every package share."""

import os
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

ROOT = Path(__file__).resolve().parents[2]
STUDYLEDGER = str(Path(sys.executable).with_name("studyledger"))


def shared(name):
    """A file of the public data that is kept beside the checkout."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the public data file ../shared/data/{name}")
    return path


def cli(*args, status=0, env=None, **options):
    """Run the installed command, and check its exit status unless `status` is None."""
    done = subprocess.run(
        [STUDYLEDGER, *map(str, args)],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        timeout=300,
        **options,
    )
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def events(path, type=None):
    """The events of a ledger as dictionaries, read without the product's reader."""
    parsed = [orjson.loads(line) for line in Path(path).read_bytes().split(b"\n")[:-1]]
    return [event for event in parsed if type in (None, event["type"])]
