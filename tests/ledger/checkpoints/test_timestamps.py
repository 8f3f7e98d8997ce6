"""RFC 3161 tokens, against OpenSSL in both directions."""

import re
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from support.authority import Authority

from studyledger.ledger.checkpoints.timestamps import check_signature, query, read_roots, seed_of, stated_time
from studyledger.schemas.errors import InputError

TEXT = "studyledger/58b0\n9\nWs4/q82+x9LC6ArY93yuG1vhbAcBRvP07EelSKpJrg0=\n"


@pytest.fixture(scope="module", params=["ec -pkeyopt ec_paramgen_curve:P-256", "rsa:2048"])
def authority(request, tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"), request.param)


def test_openssl_answers_our_query_and_both_accept_its_token(authority):
    asked = query(TEXT)
    token = authority.stamp(asked.der)
    assert abs(stated_time(token, TEXT, asked.nonce) - datetime.now(UTC)) < timedelta(minutes=1)
    check_signature(token, TEXT, read_roots([authority.root]))
    assert authority.verifies(token, TEXT) and not authority.verifies(token, TEXT + "x")


def test_a_token_holds_for_one_text_one_request_and_one_root(authority, tmp_path):
    token = authority.stamp(query(TEXT).der)
    with pytest.raises(ValueError, match="another text"):
        stated_time(token, TEXT + "x")
    with pytest.raises(ValueError, match="another request"):
        stated_time(token, TEXT, query(TEXT).nonce)
    with pytest.raises(ValueError, match="root certificate"):
        check_signature(token, TEXT, read_roots([Authority(tmp_path).root]))
    backdated = token.replace(
        stated_time(token, TEXT).strftime("%Y%m%d%H%M%SZ").encode(), b"20200101000000Z", 1
    )
    assert stated_time(backdated, TEXT).year == 2020
    with pytest.raises(ValueError, match="root certificate"):
        check_signature(backdated, TEXT, read_roots([authority.root]))


def test_the_seed_is_a_hash_of_the_signature_that_openssl_finds(authority):
    token = authority.stamp(query(TEXT).der)
    last = authority.openssl("asn1parse -inform DER", token).decode().splitlines()[-1]
    signature = bytes.fromhex(re.search(r"OCTET STRING +\[HEX DUMP\]:(\w+)", last)[1])
    assert seed_of(token) == sha256(signature).hexdigest()[:32]


def test_a_refusal_or_a_cut_reply_is_no_token(authority):
    refused = authority.stamp(authority.openssl("ts -query -sha512 -digest " + "ab" * 64))
    with pytest.raises(ValueError, match=r"refused: .*not supported"):
        stated_time(refused, TEXT)
    token = authority.stamp(query(TEXT).der)
    for broken in (b"", b"<html>", token[:-1], token[:100]):
        with pytest.raises(ValueError, match="not an RFC 3161 reply"):
            stated_time(broken, TEXT)


def test_a_root_may_be_der_or_pem_as_an_editor_saves_it(authority, tmp_path):
    (tmp_path / "a.der").write_bytes(authority.openssl("x509 -in root.pem -outform DER"))
    (tmp_path / "b.pem").write_bytes(b"\xef\xbb\xbf" + authority.root.read_bytes().replace(b"\n", b"\r\n"))
    assert read_roots([tmp_path / "a.der", tmp_path / "b.pem"]) == read_roots([authority.root]) * 2
    with pytest.raises(InputError, match="not a certificate"):
        read_roots([authority.folder / "root.key"])
