"""Key files, and the other small text files that people pass around with a ledger."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from ...schemas.errors import InputError
from ..log import disk
from ..log.reader import StrPath
from .notes import NOT_IN_A_NAME, PRIVATE_PREFIX, Signer, Verifier

MAX_NOTE_BYTES = 2**20


class KeyFiles(NamedTuple):
    private: Path
    public: Path
    verifier_key: str


def keygen(name: StrPath, *, signer: str | None = None) -> KeyFiles:
    """Write NAME.key and NAME.pub, readable by their owner alone. Signatures carry `signer`, or NAME."""
    private, public = Path(f"{name}.key"), Path(f"{name}.pub")
    if signer is None:
        signer = re.sub(f"[{NOT_IN_A_NAME}]", "-", os.path.basename(name))
    if not re.fullmatch(f"[^{NOT_IN_A_NAME}]+", signer):
        raise InputError(f"{signer!r} cannot name a key: a name is not empty, and has no space or plus sign")
    for path in (private, public):
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and keys are never overwritten; choose another name")
    key = Signer(signer, os.urandom(32))
    disk.publish(private, [f"{key.encode()}\n".encode()], mode=0o600)
    disk.publish(public, [f"{key.verifier.encode()}\n".encode()], mode=0o600)
    return KeyFiles(private, public, key.verifier.encode())


def read_signer(path: StrPath) -> Signer:
    try:
        return Signer.parse(read_text(path).strip())
    except ValueError as error:
        raise InputError(f"{path} is not a private key: {error}. Give the .key file of keygen.") from None


def read_verifier(path: StrPath) -> Verifier:
    try:
        text = read_text(path).strip()
        if text.startswith(PRIVATE_PREFIX):
            raise ValueError("it is a private key, which you should keep to yourself")
        return Verifier.parse(text)
    except ValueError as error:
        raise InputError(f"{path} is not a public key: {error}. Give the .pub file of keygen.") from None


def read_text(path: StrPath, limit: int = MAX_NOTE_BYTES) -> str:
    """A file as it was before git or an editor gave it a BOM, CRLF or blank lines around it."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeError:
        raise ValueError("it is not UTF-8 text") from None
    if len(text) > limit:
        raise ValueError(f"it is larger than {limit >> 20} MiB")
    return text.strip() + "\n"
