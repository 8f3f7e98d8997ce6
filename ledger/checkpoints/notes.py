"""C2SP signed notes with Ed25519 keys, as pure functions. What is malformed or forged raises ValueError.

<text, ending in a newline>
<blank line>
— <name> <base64(key id ‖ signature of the text)>
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple, Self

NOT_IN_A_NAME = r"\s+\x00-\x1f\x7f\ud800-\udfff"
PRIVATE_PREFIX = "PRIVATE+KEY+"
MAX_SIGNATURES = 100

_ED25519 = b"\1"
_KEY = re.compile(rf"([^{NOT_IN_A_NAME}]+)\+([0-9a-fA-F]{{8}})\+([A-Za-z0-9+/]{{44}})")
_SIGNATURE = re.compile(rf"— ([^{NOT_IN_A_NAME}]+) ([A-Za-z0-9+/]{{7,}}=*)")


class Verifier(NamedTuple):
    name: str
    public_key: bytes

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public_key).digest()[:4]

    @classmethod
    def parse(cls, text: str) -> Self:
        name, key_id, key = _parse_key(text)
        verifier = cls(name, key)
        _require_id(verifier, key_id)
        return verifier

    def encode(self) -> str:
        return _encode_key(self, self.public_key)

    def signed(self, text: str, signature: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(self.public_key).verify(signature, text.encode())
        except InvalidSignature:
            return False
        return True


class Signer:
    """A private key, in the text form of Go's x/mod/sumdb/note."""

    def __init__(self, name: str, seed: bytes) -> None:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.verifier = Verifier(name, self._key.public_key().public_bytes_raw())

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text.startswith(PRIVATE_PREFIX):
            raise ValueError(f"it does not start with {PRIVATE_PREFIX}")
        name, key_id, seed = _parse_key(text.removeprefix(PRIVATE_PREFIX))
        signer = cls(name, seed)
        _require_id(signer.verifier, key_id)
        return signer

    def encode(self) -> str:
        return PRIVATE_PREFIX + _encode_key(self.verifier, self._key.private_bytes_raw())

    def sign(self, text: str) -> str:
        signature = b64encode(self.verifier.id + self._key.sign(text.encode())).decode()
        return f"{text}\n— {self.verifier.name} {signature}\n"


def open_note(note: str, verifiers: Sequence[Verifier]) -> tuple[str, str | None]:
    """The text of a note, and the name of a given key that signed it.

    Other keys are ignored. Each given key that appears must verify, and one must appear. With no keys
    at all, nothing is verified and a bare text is accepted too.
    """
    if not note.endswith("\n") or re.search(r"[\x00-\x09\x0b-\x1f]", note):
        raise ValueError("it is not a note: it has control characters, or no final line end")
    text, blank, block = note.rpartition("\n\n")
    text, lines = (text + "\n", block.split("\n")[:-1]) if blank else (note, [])
    if len(lines) > MAX_SIGNATURES:
        raise ValueError(f"it has more than {MAX_SIGNATURES} signatures")
    signers: list[str] = []
    for line in lines:
        if not (found := _SIGNATURE.fullmatch(line)):
            raise ValueError("a line after the blank line is not a signature")
        signature = b64decode(found[2], validate=True)
        for verifier in verifiers:
            if (verifier.name, verifier.id) == (found[1], signature[:4]):
                if not verifier.signed(text, signature[4:]):
                    raise ValueError(f"the signature of {verifier.name} is wrong: the note was changed")
                signers.append(verifier.name)
    if verifiers and not signers:
        raise ValueError("none of the given public keys signed it" if lines else "it is not signed")
    return text, signers[0] if signers else None


def _parse_key(text: str) -> tuple[str, bytes, bytes]:
    found = _KEY.fullmatch(text)
    if not found or not (key := b64decode(found[3])).startswith(_ED25519):
        raise ValueError("it is not an Ed25519 key of the form name+id+base64")
    return found[1], bytes.fromhex(found[2]), key[1:]


def _require_id(verifier: Verifier, key_id: bytes) -> None:
    if verifier.id != key_id:
        raise ValueError("its id does not match its name and key: it was edited or damaged")


def _encode_key(verifier: Verifier, key: bytes) -> str:
    return f"{verifier.name}+{verifier.id.hex()}+{b64encode(_ED25519 + key).decode()}"
