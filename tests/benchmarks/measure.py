"""Timing functions and processes, checking what they did, and the rows of the table."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
STUDYLEDGER = Path(sys.executable).with_name("studyledger")
ROUNDS, PATIENCE_SECONDS = 5, 60


class Broken(Exception):
    """A side did not do its work, so its time means nothing."""


def expect(what, found, wanted):
    if found != wanted:
        raise Broken(f"{what}: expected {wanted!r}, found {found!r}")


class Row(NamedTuple):
    work: str
    ours: float
    beside: str = ""
    theirs: float | None = None
    faster: float | None = None
    """The target: at least this many times as fast."""
    at_most: float | None = None
    """The target: at most this many times `theirs`, or without that, this many units."""
    unit: str = "s"


@dataclass
class Bench:
    scratch: Path
    """Fixtures, which outlast a row."""
    work: Path
    """Emptied after each row."""
    peers: Path
    quick: bool
    rounds: int | None
    sizes: list[int]
    before: Path | None
    """The command of an earlier release."""
    last_rounds: tuple = ((),)
    """The figures behind the latest medians."""

    def __post_init__(self):
        self._numbers = count()

    def fresh(self, suffix=""):
        return self.work / f"{next(self._numbers)}{suffix}"

    def in_turn(self, *sides):
        """The median of each side's figure, or of each of its figures, over rounds that run them all."""
        start, rounds = time.monotonic(), []
        while len(rounds) < (self.rounds or ROUNDS):
            rounds.append([side() for side in sides])
            if not self.rounds and time.monotonic() - start > PATIENCE_SECONDS:
                break
        self.last_rounds = tuple(rounds)
        return [
            tuple(map(median, zip(*runs, strict=True))) if isinstance(runs[0], tuple) else median(runs)
            for runs in zip(*rounds, strict=True)
        ]

    def run(self, *command, stdin="", address="http://127.0.0.1:9", memory=False, says="", status=0):
        """Run a process that must end with `status` and print `says`. Its model is at `address`."""
        env = {
            k: v
            for k, v in os.environ.items()
            if not k.upper().startswith(("ANTHROPIC", "OPENAI", "INSPECT"))
        }
        env |= {"ANTHROPIC_BASE_URL": address, "ANTHROPIC_API_KEY": "dummy-key", "no_proxy": "127.0.0.1"}
        env |= {"OPENAI_BASE_URL": f"{address}/v1", "OPENAI_API_KEY": "dummy-key"}
        env |= {"XDG_DATA_HOME": str(self.work), "XDG_CACHE_HOME": str(self.scratch / "cache")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        start, peaks = time.monotonic(), [0]
        with subprocess.Popen(list(map(str, command)), cwd=self.work, env=env, text=True, **pipes) as process:
            if memory:
                threading.Thread(target=_watch, args=(process, peaks), daemon=True).start()
            out, errors = process.communicate(stdin)
        seconds = time.monotonic() - start
        if process.returncode != status or says not in out + errors:
            words = " ".join(map(str, command))
            raise Broken(f"{words}: status {process.returncode}, wanted {says!r}\n{(out + errors)[-2000:]}")
        return Process(start, seconds, max(peaks) / 1e6, out)

    def cli(self, *words, **options):
        return self.run(STUDYLEDGER, *words, **options)

    def side(self, name, *arguments, gives=None, under=(), **options):
        """Run a function of sides.py, which must return `gives`."""
        python = self.peers if name.startswith(("eventsourcing", "auditchain", "inspect")) else sys.executable
        process = self.run(
            *under, python, HERE / "sides.py", name, json.dumps(arguments, default=str), **options
        )
        seconds, result = json.loads(process.out.splitlines()[-1])
        expect(name, result, gives)
        return Side(seconds, process.seconds, process.megabytes)


class Process(NamedTuple):
    start: float
    seconds: float
    megabytes: float
    out: str


class Side(NamedTuple):
    seconds: float
    """After imports."""
    whole: float
    megabytes: float


class Timed(NamedTuple):
    seconds: float
    result: Any


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return Timed(time.perf_counter() - start, result)


def _watch(process, peaks):
    """A peak must be seen twice: until its exec, a new worker shows its parent's memory as its own."""
    now = 0
    while process.returncode is None:
        before, now = now, _peak_bytes(process.pid)
        peaks.append(min(before, now))
        time.sleep(0.01)


def _peak_bytes(pid):
    """The sum of the high-water marks of resident memory, over a process and its living descendants."""
    total = 0
    with suppress(OSError, IndexError):  # It has just ended.
        total = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(_peak_bytes, children.read_text().split()))
    return total


@contextmanager
def model_server(latency=0.0):
    command = [sys.executable, HERE / "server.py", str(latency)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()


def served(address, calls):
    """The server's counts since they were last taken. It must have had exactly `calls` calls."""
    connection = HTTPConnection(address.removeprefix("http://"))
    connection.request("GET", "/counts")
    counts = json.load(connection.getresponse())
    connection.close()
    expect("calls at the server", counts["calls"], calls)
    return counts
