"""The files of a user's study: which may be stored, their events, and how they come back out of a ledger."""

import ast
import re
import stat
from base64 import b64decode, b64encode
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

from ...schemas.errors import CheckFailed, InputError
from ..log.format import START
from ..log.reader import open_ledger, parse_in, without_end
from ..log.stubs import is_stub
from ..models.key_shapes import OTHER_KEY, PEM_START, SIGNING_KEY_START, VENDORS_KEY

MAX_FILE_BYTES = 32 << 20
MAX_TOTAL_BYTES = 512 << 20
MAX_FILES = 50_000

Files = Mapping[str, bytes]
"""Contents, by path from the study's folder."""

_NAMED_KEY = r"""(?i:api[_-]?key)["']? ?[=:] ?["']?(?=[A-Za-z]{0,31}\d)[A-Za-z0-9]{32}"""
_LOOKS_LIKE_A_KEY = re.compile(
    rf"\b(?:{VENDORS_KEY}|{OTHER_KEY})\b|{_NAMED_KEY}|{PEM_START}|{SIGNING_KEY_START}".encode()
)
_ABOUT_FILES = re.compile(
    rb'[^{]*\{"seq":\d+,"time":"[^"]*","type":"(?:study\.registered|study\.amended|file\.stored)"'
)


def read_file(path: Path) -> bytes:
    """Python source loses its BOM and carriage returns, so that a checkout on Windows is the same study."""
    found = path.stat()
    if not stat.S_ISREG(found.st_mode):
        raise InputError(f"{path} is not a regular file, so it cannot be part of a study.")
    if found.st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB for a study's file. Split it."
        )
    content = path.read_bytes()
    return content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n") if path.suffix == ".py" else content


def collect(
    folder: Path, names: Iterable[str], keys: Iterable[str]
) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files that may be stored, and why each of the others may not."""
    files, left_out, size = dict[str, bytes](), dict[str, str](), 0
    secrets = [key.encode() for key in keys]
    for name in names:
        if not is_plain_path(name):
            left_out[name] = "it is hidden, or its name is not one that every system can hold"
            continue
        content = read_file(folder / name)
        text = content.replace(b"\0", b"")  # PowerShell saves text as UTF-16.
        if _LOOKS_LIKE_A_KEY.search(text) or any(key in text for key in secrets):
            left_out[name] = "it holds a key"
            continue
        files[name], size = content, size + len(content)
        if size > MAX_TOTAL_BYTES or len(files) > MAX_FILES:
            raise InputError(
                f"The study's files are over the limit of {MAX_TOTAL_BYTES >> 20} MiB or {MAX_FILES:,} files."
            )
    return files, left_out


def is_plain_path(name: str) -> bool:
    """Whether a path stays inside its folder on every system, and names nothing hidden."""
    return all(
        re.fullmatch(r"[^.\\:\x00-\x1f\ud800-\udfff][^\\:\x00-\x1f\ud800-\udfff]*", p)
        for p in name.split("/")
    )


def code_among(about: Mapping[str, Any]) -> set[str]:
    """The fingerprints of the code that a registration or an amendment names. Code is never withheld."""
    files: dict[str, str] = about.get("files") or {}
    return {sha for name, sha in files.items() if name.endswith(".py") or name == about.get("main")}


def fingerprints(files: Files) -> dict[str, str]:
    return {name: sha256(content).hexdigest() for name, content in files.items()}


def file_data(content: bytes) -> dict[str, Any]:
    """The data of `file.stored`. Text stays readable, unless JSON's escapes would make it much longer."""
    data = {"sha256": sha256(content).hexdigest()}
    text = content.decode(errors="replace")
    if text.encode() == content and not re.search(r"[\x00-\x08\x0b\x0e-\x1f]", text):
        return {**data, "text": text}
    return {**data, "base64": b64encode(content).decode()}


def content_of(data: Mapping[str, Any]) -> bytes | None:
    """What a `file.stored` holds, or None if that does not have its fingerprint."""
    try:
        content = data["text"].encode() if data.get("text") is not None else b64decode(data["base64"])
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    return content if sha256(content).hexdigest() == data.get("sha256") else None


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        if not is_plain_path(name):
            raise CheckFailed(
                f"The ledger names a file {name!r}, which is hidden or outside the study's folder."
            )
        target = folder / PurePosixPath(name)
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(target, "xb") as file:
            file.write(content)


@dataclass(frozen=True)
class Version:
    """The study's files, as registered or as an amendment left them."""

    seq: int
    main: str | None
    """None in a ledger of release 0.1.0, which holds no files."""
    fingerprints: dict[str, str]


class StoredFiles:
    """A quick look through a ledger for its study's files. The audit checks the events themselves."""

    def __init__(self, ledger: Path) -> None:
        self._ledger, self._offsets = ledger, dict[str, int]()
        self.withheld: set[str] = set()
        """The fingerprints of the files that a withheld copy leaves out."""
        self.versions: list[Version] = []
        """Empty unless the ledger holds a user's study."""
        for offset, line in _lines_about_files(ledger):
            event = parse_in(ledger, line)
            data = event.data
            if event.type == "file.stored":
                self._offsets.setdefault(str(data.get("sha256")), offset)
                self.withheld.update([str(data.get("sha256"))] * is_stub(line))
            elif (event.type == "study.registered") != bool(self.versions):
                if not data.get("study_sha256"):
                    return
                match data:
                    case {"main": str(main), "files": dict()} if main in data["files"]:
                        self.versions.append(Version(event.seq, main, data["files"]))
                    case _:
                        self.versions.append(Version(event.seq, None, {}))

    def read(self, version: Version) -> dict[str, bytes]:
        return {
            name: self.content(name, fingerprint)
            for name, fingerprint in version.fingerprints.items()
            if fingerprint not in self.withheld or name == version.main
        }

    def content(self, name: str, fingerprint: str) -> bytes:
        if (offset := self._offsets.get(str(fingerprint))) is not None:
            with open_ledger(self._ledger) as file:
                file.seek(offset)
                if (content := content_of(parse_in(self._ledger, file.readline()).data)) is not None:
                    return content
        raise CheckFailed(f"{self._ledger} does not hold the file {name} that it registers.")


def _lines_about_files(ledger: Path) -> Iterator[tuple[int, bytes]]:
    offset = START.offset
    with open_ledger(ledger) as file:
        for line in file:
            if _ABOUT_FILES.match(line) and line.endswith(b"\n"):
                yield offset, without_end(line)
            offset += len(line)


def docstring_of(source: str | bytes) -> str:
    """Of a Python file, which is parsed and not executed. Empty if it has none, or cannot be parsed."""
    with suppress(SyntaxError, ValueError, RecursionError):
        return ast.get_docstring(ast.parse(source)) or ""
    return ""


def without_exploration(source: bytes) -> bytes:
    """A study's file without its function `explore`, unless the rest of the file could depend on that."""
    with suppress(SyntaxError, ValueError, RecursionError):
        if node := _exploration(ast.parse(source)):
            lines = source.split(b"\n")
            before, after = b"\n".join(lines[: node.lineno - 1]), b"\n".join(lines[node.end_lineno :])
            source = before.rstrip() + b"\n\n\n" + after.lstrip(b"\n")
    return source.rstrip() + b"\n"


def _exploration(module: ast.Module) -> ast.FunctionDef | None:
    nodes = list(ast.walk(module))
    handed_over = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "explore"]
    if any(isinstance(node, ast.Name) and node.id == "explore" and node not in handed_over for node in nodes):
        return None
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.name == "explore" and not node.decorator_list:
            run_on_loading = (
                part for outer in (node.args, node.returns) if outer for part in ast.walk(outer)
            )
            return (
                None if any(isinstance(part, ast.Call | ast.NamedExpr) for part in run_on_loading) else node
            )
    return None


def differ(old: Files, new: Files, main: str) -> bool:
    """Whether two versions differ in more than exploration."""
    return old.keys() != new.keys() or any(
        without_exploration(old[name]) != without_exploration(new[name])
        if name == main
        else old[name] != new[name]
        for name in old
    )
