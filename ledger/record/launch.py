"""Run a command with the recorder in each of its Python processes."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from ...schemas.errors import InputError
from ..log.format import Position
from ..log.reader import read_events
from ..log.verify import verify
from ..log.writer import Ledger
from ..steps.state import State
from .process import LEDGER_VARIABLE, environment, is_alive, key_prefix
from .recorder import refuse_a_study

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
# -I and -E ignore PYTHONPATH, and -S imports no sitecustomize.
_ISOLATING = re.compile(r"-[bBdhiOPqRsuvVx]*[IES]")
_TAKES_A_VALUE = re.compile(r"-[bBdhiOPqRsuvVx]*[WX]|--check-hash-based-pycs")
_ENDS_THE_OPTIONS = re.compile(r"-[bBdhiOPqRsuvVx]*[cm].*|--?|[^-].*|", re.DOTALL)


class Recording(NamedTuple):
    status: int
    """The command's exit status, or 128 plus the signal that ended it."""
    attempts: int
    interrupted: int
    loaded: bool
    """Whether any Python process loaded the recorder."""
    under_way: int = 0
    """Attempts of processes that outlive the command. Those log their own outcomes."""


def record(path: Path, command: Sequence[str]) -> Recording:
    """Run `command`, and log every attempt that it and its children make to call a model."""
    _check(command)
    with Ledger(path) as ledger, NamedTemporaryFile(prefix="studyledger-") as marker:
        start = verify(path).require().end
        refuse_a_study(path)
        # Inside another `record`, this one takes over.
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(LEDGER_VARIABLE)
        }
        status = _run(command, environment(inherited, str(path.resolve()), marker.name))
        attempts = _Attempts(path, start, key_prefix(marker.name))
        lost = {
            attempt for attempt in attempts.unfinished() if not is_alive(marker.fileno(), attempt[1] or "")
        }
        # A process may have logged its outcome and ended between the reading and the look at its lock.
        unfinished = attempts.unfinished()
        interrupted = [attempt for attempt in unfinished if attempt in lost]
        ledger.append_many((f"{kind}.interrupted", {"attempt": n}, key) for kind, key, n in interrupted)
        loaded = os.path.getsize(marker.name) > 0
        return Recording(status, attempts.made, len(interrupted), loaded, len(unfinished) - len(interrupted))


def _check(command: Sequence[str]) -> None:
    program = shutil.which(command[0])
    if program is None:
        raise InputError(f"{command[0]} is not a command. For a script, type: -- python {command[0]}")
    with open(program, "rb") as file:
        first = file.readline(512)
    interpreter = os.fsdecode(first[2:]).split() if first.startswith(b"#!") else []
    for option in [*_python_options(interpreter), *_python_options(command)]:
        if _ISOLATING.match(option):
            raise InputError(
                f"With {option}, Python would not load the recorder. Run it without that option."
            )


def _python_options(words: Sequence[str]) -> Iterator[str]:
    """The options of the first Python in a command line such as `nice python -u script.py`."""
    rest = iter(words)
    if any(_PYTHON.fullmatch(os.path.basename(word)) for word in rest):
        for word in rest:
            if _ENDS_THE_OPTIONS.fullmatch(word):
                return
            yield word
            if _TAKES_A_VALUE.fullmatch(word):
                next(rest, None)


def _run(command: Sequence[str], variables: dict[str, str]) -> int:
    with subprocess.Popen(command, env=variables, close_fds=False) as child:
        # The terminal sends Ctrl-C to the command too, so that is not passed on.
        before: dict[int, Any] = {signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN)}
        for ending in (signal.SIGTERM, signal.SIGHUP):
            before[ending] = signal.signal(ending, lambda received, _: child.send_signal(received))
        try:
            status = child.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    return status if status >= 0 else 128 - status


class _Attempts:
    """The attempts of one command, as far as the ledger has been read."""

    def __init__(self, path: Path, start: Position, prefix: str) -> None:
        self._path, self._read_to, self._prefix = path, start, prefix
        self._state = State()

    @property
    def made(self) -> int:
        return self._state.counts["model.requested"] + self._state.counts["http.requested"]

    def unfinished(self) -> list[tuple[str, str | None, int]]:
        """Read on, and give the kind, key and number of each attempt that has no outcome."""
        start, self._read_to = self._read_to, verify(self._path, start=self._read_to).require().end
        for event in read_events(self._path, start=start, end=self._read_to):
            if event.key and event.key.startswith(self._prefix):
                self._state.apply(event.type, event.key, event.data)
        return self._state.unfinished_attempts()
