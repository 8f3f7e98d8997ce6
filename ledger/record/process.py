"""Inside a recorded process: every call to a model, and every child that it starts, is recorded."""

import functools
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..log.writer import Ledger
from .providers import is_for_a_provider
from .recorder import Recorder

LEDGER_VARIABLE = "STUDYLEDGER_RECORD"
MARKER_VARIABLE = "STUDYLEDGER_RECORD_MARKER"
"""A temporary file of `record`, which is empty until a Python has loaded the recorder.

Each process also locks the byte at its own id, so that `record` can tell which of them are still alive.
"""
STARTUP = str(Path(__file__).with_name("startup"))

_recorders: list[Recorder] = []
"""One in a recorded process, and otherwise none."""


def environment(base: Mapping[str, str], ledger: str, marker: str) -> dict[str, str]:
    """`base`, with what makes a Python record itself."""
    folders = base["PYTHONPATH"].split(os.pathsep) if base.get("PYTHONPATH") else []
    path = os.pathsep.join([STARTUP, *(folder for folder in folders if folder != STARTUP)])
    return {LEDGER_VARIABLE: ledger, MARKER_VARIABLE: marker, **base, "PYTHONPATH": path}


def key_prefix(marker: str) -> str:
    """How the keys of one command's calls begin."""
    return f"call/{Path(marker).name[-8:]}/"


def is_alive(marker: int, key: str) -> bool:
    """Whether the process that made the call `key` holds its lock in the open marker file."""
    try:
        _lock(marker, int(key.split("/")[2]))
    except OSError:
        return True
    return False


def _lock(marker: int, process: int) -> None:
    """Such a lock ends with its process, and a forked child does not inherit it."""
    import fcntl

    fcntl.lockf(marker, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, process)


def recorders_of_this_process(request: Any) -> list[Recorder]:
    return _recorders if _recorders and is_for_a_provider(request) else []


def record_this_process(ledger: str) -> None:
    marker, recorder = os.environ[MARKER_VARIABLE], Recorder(Ledger(ledger))

    def announce() -> None:
        recorder.key_prefix = f"{key_prefix(marker)}{os.getpid()}/"
        with suppress(OSError):  # `record` may have ended already, and removed the file.
            os.truncate(marker, 1)
            _lock(os.open(marker, os.O_WRONLY), os.getpid())

    announce()
    os.register_at_fork(after_in_child=announce)
    _recorders.append(recorder)
    # A process that never uses these libraries should not pay for importing them.
    for name, then in (
        ("httpx2", _record_every_client),
        ("httpx", _record_every_client),  # The SDKs of earlier years use this one.
        ("google.genai._api_client", _do_without_aiohttp),
    ):
        hook: Any = _AfterImport(name, then)
        sys.meta_path.insert(0, hook)
    _record_children(ledger, marker)


def _record_every_client(library: ModuleType) -> None:
    from .sending import recording

    for kind in (library.Client, library.AsyncClient):
        kind.send = recording(kind, kind.send, recorders_of_this_process)


def _do_without_aiohttp(module: ModuleType) -> None:
    """Wherever aiohttp happens to be installed, google-genai would send its async calls past the recorder."""
    vars(module)["has_aiohttp"] = False


def _record_children(ledger: str, marker: str) -> None:
    """A child inherits the variables, unless the program gives it an environment of its own."""
    popen: Any = subprocess.Popen
    initialise = popen.__init__

    @functools.wraps(initialise)
    def start(self: Any, *args: Any, env: Mapping[Any, Any] | None = None, **options: Any) -> None:
        given = os.environ if env is None else {os.fsdecode(name): os.fsdecode(env[name]) for name in env}
        needed = environment(given, ledger, marker)
        initialise(self, *args, env=env if needed == given else needed, **options)

    popen.__init__ = start


class _AfterImport:
    """A finder that calls `then` with one module, once its code has run."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then, self._searching = name, then, False

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            loader: Any = spec.loader
            run = loader.exec_module

            def run_and_then(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:
                    self._then(module)

            loader.exec_module = run_and_then
        return spec
