"""RFC 3161 timestamps of a checkpoint's text, with no network. What is malformed or forged raises ValueError.

A *token* here is the authority's whole reply in DER, which is what `openssl ts -verify -in` reads.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    PKIStatus,
    TimestampRequestBuilder,
    TimeStampResponse,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from ...schemas.errors import InputError
from ..log.reader import StrPath
from .keys import MAX_NOTE_BYTES

_SIGNATURE_PATH = (1, 1, 0, -1, 0)
"""From the reply to its token, that token's content, the signed data, its signers and the first of them."""
_OCTET_STRING = 4


class Query(NamedTuple):
    der: bytes
    """The body to post to an authority. It holds only the SHA-256 of the text, and a nonce."""
    nonce: int | None


def query(text: str) -> Query:
    request = TimestampRequestBuilder(text.encode(), HashAlgorithm.SHA256).build()
    return Query(request.as_bytes(), request.nonce)


def stated_time(token: bytes, text: str, nonce: int | None = None) -> datetime:
    """When a token says that the text existed. Its signature is not checked."""
    info = _granted(token).tst_info
    if info.message_imprint.message != sha256(text.encode()).digest():
        raise ValueError("it stamps another text")
    if nonce is not None and info.nonce != nonce:
        raise ValueError("it answers another request")
    return info.gen_time.astimezone(UTC)


def written(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def check_signature(token: bytes, text: str, roots: Sequence[x509.Certificate]) -> None:
    """Require the signature of an authority whose certificate led to one of the roots at that time."""
    try:
        VerifierBuilder(roots=list(roots)).build().verify_message(_granted(token), text.encode())
    except VerificationError:
        raise ValueError("no timestamp authority under the given root certificate signed it") from None


def seed_of(token: bytes) -> str:
    """The seed that a token gives: a hash of its signature, which nobody but the authority could foresee.

    The rest of a token is left out, since whoever holds it could vary the unsigned parts and pick a seed.
    """
    content = _elements(token)[0][1]
    try:
        for index in _SIGNATURE_PATH:
            content = _elements(content)[index][1]
        return sha256(dict(_elements(content))[_OCTET_STRING]).hexdigest()[:32]
    except LookupError:
        raise ValueError("it holds no signature") from None


def read_roots(paths: Sequence[StrPath]) -> list[x509.Certificate]:
    """The certificates in these PEM or DER files."""
    roots: list[x509.Certificate] = []
    for path in paths:
        with open(path, "rb") as file:
            content = file.read(MAX_NOTE_BYTES)
        try:
            pem = b"-----BEGIN" in content
            roots += (
                x509.load_pem_x509_certificates(content) if pem else [x509.load_der_x509_certificate(content)]
            )
        except ValueError:
            raise InputError(
                f"{path} is not a certificate. Give the authority's root certificate, as PEM or DER."
            ) from None
    return roots


def _granted(token: bytes) -> TimeStampResponse:
    try:
        response = decode_timestamp_response(token)
    except ValueError:
        raise ValueError("it is not an RFC 3161 reply") from None
    if response.status != PKIStatus.GRANTED:
        raise ValueError(
            f"the authority refused: {' '.join(response.status_string)[:200] or 'no reason given'}"
        )
    return response


def _elements(der: bytes) -> list[tuple[int, bytes]]:
    """The tag and the content of each of a series of DER values."""
    found: list[tuple[int, bytes]] = []
    while len(der) > 1:
        start, length = 2, der[1]
        if length > 0x7F:
            start += length & 0x7F
            length = int.from_bytes(der[2:start])
        found.append((der[0], der[start : start + length]))
        der = der[start + length :]
    return found
