import atexit
import os
import shutil
import tempfile
from contextlib import ExitStack

import pytest
from hypothesis import settings

from studyledger.ledger.sandbox.server import serve

# No test can reach a real provider or use a real key.
for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
    del os.environ[name]
os.environ.update(ANTHROPIC_API_KEY="dummy-key-for-the-tests", ANTHROPIC_BASE_URL="http://127.0.0.1:9")

# Nor can it touch the user's own state folder.
os.environ["STUDYLEDGER_HOME"] = tempfile.mkdtemp(prefix="studyledger-home-")
atexit.register(shutil.rmtree, os.environ["STUDYLEDGER_HOME"], ignore_errors=True)

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def provide(monkeypatch):
    """Serve handlers on loopback as the real provider of this test."""
    with ExitStack() as stack:

        def start(handler, marked=False):
            monkeypatch.setenv("ANTHROPIC_BASE_URL", stack.enter_context(serve(handler, marked=marked)))
            return handler

        yield start
