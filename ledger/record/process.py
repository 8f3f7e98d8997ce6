"""Inside a recorded process: every SDK client that it makes, and every child that it starts, is recorded."""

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
from .attempts import Recorder
from .clients import attach_to_sdk

LEDGER_VARIABLE = "STUDYLEDGER_RECORD"
MARKER_VARIABLE = "STUDYLEDGER_RECORD_MARKER"
"""A temporary file of `record`, which is empty until a Python has loaded the recorder."""
STARTUP = str(Path(__file__).with_name("startup"))


def environment(base: Mapping[str, str], ledger: str, marker: str) -> dict[str, str]:
    """`base`, with what makes a Python record itself."""
    folders = base["PYTHONPATH"].split(os.pathsep) if base.get("PYTHONPATH") else []
    path = os.pathsep.join([STARTUP, *(folder for folder in folders if folder != STARTUP)])
    return {LEDGER_VARIABLE: ledger, MARKER_VARIABLE: marker, **base, "PYTHONPATH": path}


def key_prefix(marker: str) -> str:
    """How the keys of one command's calls begin."""
    return f"call/{Path(marker).name[-8:]}/"


def record_this_process(ledger: str) -> None:
    marker = os.environ[MARKER_VARIABLE]
    recorder = Recorder(Ledger(ledger), key_prefix(marker))
    with suppress(OSError):
        os.truncate(marker, 1)

    def record_every_client(module: ModuleType) -> None:
        for base in (module.SyncAPIClient, module.AsyncAPIClient):
            base.__init__ = _then(base.__init__, lambda client: attach_to_sdk(client, recorder))

    # The SDK takes a second to import, which a process that never uses it should not pay.
    hook: Any = _AfterImport("anthropic._base_client", record_every_client)
    sys.meta_path.insert(0, hook)
    _record_children(ledger, marker)


def _then(initialise: Callable[..., None], finish: Callable[[Any], None]) -> Callable[..., None]:
    @functools.wraps(initialise)
    def both(self: Any, *args: Any, **options: Any) -> None:
        initialise(self, *args, **options)
        finish(self)

    return both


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
