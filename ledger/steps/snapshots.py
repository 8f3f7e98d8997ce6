"""What the fold over a long ledger gave last time, kept in the user's own folder.

A snapshot only saves time. One that is damaged, or that other code made, is ignored.
"""

import os
import pickle
from collections import Counter
from contextlib import suppress
from dataclasses import is_dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from ...schemas import catalog
from ..log.format import Position
from ..log.home import user_folder

KEPT = 20
"""The snapshots of this many ledgers are kept."""


def save(ledger: Path, snapshot: object) -> None:
    with suppress(OSError):
        file, content = _file_of(ledger), pickle.dumps(snapshot)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        with NamedTemporaryFile(dir=file.parent, delete=False) as draft:
            draft.write(_seal(content) + content)
        os.replace(draft.name, file)
        for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[:-KEPT]:
            old.unlink()


def load(ledger: Path) -> Any:
    """What was last saved for this path, or None. The caller checks that it is still the same ledger."""
    with suppress(OSError, pickle.UnpicklingError), _file_of(ledger).open("rb") as file:
        seal, content = file.read(sha256().digest_size), file.read()
        if seal == _seal(content):
            return _OnlyData(BytesIO(content)).load()
    return None


def _file_of(ledger: Path) -> Path:
    return user_folder() / "snapshots" / sha256(os.fsencode(ledger.resolve())).hexdigest()


def _seal(content: bytes) -> bytes:
    """It also covers the source of the engine, which decides what a fold gives."""
    digest, engine, schemas = sha256(content), Path(__file__).parents[1], Path(catalog.__file__).parent
    for folder in (engine / "steps", engine / "models", engine / "log", schemas):
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.digest()


class _OnlyData(pickle.Unpickler):
    """It builds the records that a state is made of, and calls nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if any((module, name) == (kind.__module__, kind.__name__) for kind in (Counter, Position)):
            return super().find_class(module, name)
        if module.startswith(f"{__package__}.") and is_dataclass(found := super().find_class(module, name)):
            return found
        raise pickle.UnpicklingError(f"{module}.{name}")
