"""A scratch copy of a study's folder, so that what a rehearsal writes never lands among the user's files."""

import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

_MOST_ENTRIES, _MOST_BYTES, _LARGEST_FILE = 2000, 64 << 20, 8 << 20


def copy_folder(source: Path, target: Path) -> None:
    """The top levels come first. What is hidden, or past the limits, is linked and not copied."""
    folders, entries, size = deque([(source, target)]), 0, 0
    while folders:
        folder, copy = folders.popleft()
        copy.mkdir()
        for path in _entries(folder):
            entries, new = entries + 1, copy / path.name
            with suppress(OSError):  # What cannot be read here cannot be read by the study either.
                if path.name.startswith(".") or entries > _MOST_ENTRIES or path in target.parents:
                    new.symlink_to(path)
                elif path.is_dir() and not (path / "pyvenv.cfg").exists():
                    folders.append((path, new))
                elif path.is_file() and (length := path.stat().st_size) <= min(
                    _LARGEST_FILE, _MOST_BYTES - size
                ):
                    shutil.copyfile(path, new)
                    size += length
                else:
                    new.symlink_to(path)


def _entries(folder: Path) -> list[Path]:
    """Without compiled modules, so that an import has to open the source."""
    with suppress(OSError):
        return sorted(path for path in folder.iterdir() if path.name != "__pycache__")
    return []
