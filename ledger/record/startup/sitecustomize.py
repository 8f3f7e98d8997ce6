"""`record` puts this folder on PYTHONPATH, so every Python of the command imports this file as it starts.

It must parse on a Python that is too old for the rest of the package, to be able to say so.
"""

import importlib
import os
import sys


def _start() -> None:
    ledger = os.environ.get("STUDYLEDGER_RECORD")
    try:
        if ledger:
            importlib.import_module("studyledger.ledger.record.process").record_this_process(ledger)
    except Exception as error:
        sys.stderr.write(
            f"studyledger: {sys.executable} cannot load the recorder ({error}), so the program was not run. "
            "This Python needs studyledger installed, and a ledger that it can write.\n"
        )
        sys.stderr.flush()
        os._exit(2)  # Python would only warn about an exception, and run the program unrecorded.


def _import_the_hidden_namesake() -> None:
    here, this = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


_start()
_import_the_hidden_namesake()
