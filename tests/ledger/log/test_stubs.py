"""Withheld copies: what verify, checkpoints, proofs and the holder of the original make of them."""

import pytest
from support import cli

from studyledger.ledger import Ledger, verify
from studyledger.ledger.checkpoints import check_checkpoints, check_proof, checkpoint, prove
from studyledger.ledger.checkpoints.originals import check_original
from studyledger.ledger.log import verify as verifying
from studyledger.ledger.log.format import parse
from studyledger.ledger.log.recover import recover
from studyledger.ledger.log.stubs import closed, placeholder, stub
from studyledger.ledger.log.tail import tail
from studyledger.replay import open_tables
from studyledger.schemas.errors import CheckFailed, InputError

NAMES = {3: "Ada", 5: "Grace", 6: "Ada"}


@pytest.fixture
def original(tmp_path):
    with Ledger(tmp_path / "original.jsonl") as ledger:
        for seq in range(2, 9):
            ledger.append("note.added", {"name": NAMES.get(seq, "nobody"), "n": seq, "_salt": f"salt{seq}"})
    return tmp_path / "original.jsonl"


def copy_of(original, change=lambda event, kept: (event, kept)):
    lines = original.read_bytes().splitlines()
    for seq, name in NAMES.items():
        kept = {"name": placeholder(len(name), name), "n": seq}
        lines[seq - 1] = stub(*change(parse(lines[seq - 1]), kept))
    path = original.with_name("copy.jsonl")
    path.write_bytes(b"".join(closed(lines, verify(original).end, dict)))
    return path


def test_a_copy_verifies_under_the_checkpoints_of_its_original(original, tmp_path):
    (note := tmp_path / "end.note").write_text(checkpoint(original))
    copy = copy_of(original)
    found = verify(copy)
    assert (found.ok, found.withheld, found.events) == (True, True, 9)
    assert "WITHHELD COPY" in found.message and not verify(original).withheld
    assert [result.ok for result in check_checkpoints(copy, [note])] == [True]
    (proof := tmp_path / "proof").write_text(prove(copy, 4, checkpoint=note))
    assert check_proof(proof, checkpoint=note).event.data["n"] == 4
    with pytest.raises(InputError, match="event 3 is withheld"):
        prove(copy, 3)
    assert [event.seq for event, _ in tail(copy, count=5)] == [5, 6, 7, 8, 9]
    with open_tables(copy) as db:
        assert db.sql(
            "SELECT count(DISTINCT data ->> 'name'), sum((data ->> 'n')::INT) FROM events"
        ).fetchall() == [(3, 35)]


def test_a_copy_keeps_its_verdict_with_other_line_ends_and_when_read_in_parallel(original, monkeypatch):
    copy = copy_of(original)
    copy.write_bytes(b"\xef\xbb\xbf" + copy.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    monkeypatch.setattr(verifying, "BYTES_PER_WORKER", 500)
    assert verify(copy).ok
    copy.write_bytes(copy.read_bytes().replace(b'"n":6', b'"n":1'))
    assert not verify(copy).ok


def test_no_byte_of_a_copy_can_change_and_no_end_can_be_cut_unnoticed(original):
    copy = copy_of(original)
    content = copy.read_bytes()
    first_stub_ends = len(b"\n".join(content.split(b"\n")[:3]))
    for at in range(0, len(content) - 1, 3):
        for changed in (content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :], content[:at]):
            if len(changed) >= first_stub_ends:
                copy.write_bytes(changed)
                with pytest.raises(CheckFailed):
                    verify(copy).require()


def test_an_edit_to_an_ordinary_line_is_named(original):
    copy = copy_of(original)
    copy.write_bytes(copy.read_bytes().replace(b'"n":7', b'"n":1'))
    assert verify(copy).first_bad_line == 7
    with pytest.raises(CheckFailed, match="cannot be recovered"):
        recover(copy)


def test_a_checkpoint_of_the_copy_pins_its_stubs(original, tmp_path):
    (note := tmp_path / "published.note").write_text(checkpoint(copy_of(original)))
    copy = copy_of(original, lambda event, kept: (event, kept | {"n": 0}))
    assert verify(copy).ok and not check_checkpoints(copy, [note])[0].ok


def test_a_copy_cannot_be_appended_to(original):
    copy = copy_of(original)
    before = copy.read_bytes()
    assert "withheld copy" in cli("append", copy, "note.added", input="{}", status=2).stderr
    assert copy.read_bytes() == before


def test_an_ordinary_event_may_end_as_a_stub_does(original):
    with Ledger(original) as ledger:
        ledger.append("note.added", {"_withheld": True})
    original.write_bytes(original.read_bytes().rstrip())
    assert verify(original).ok and not verify(original).withheld


def test_the_original_confirms_its_copy(original):
    copy = copy_of(original)
    with Ledger(original) as ledger:
        ledger.append("note.added", {})
    printed = cli("verify", copy, "--original", original).stdout
    assert "the same ledger" in printed and "1 later event" in printed


@pytest.mark.parametrize(
    "lie",
    [
        lambda event, kept: (event._replace(type="other.added"), kept),
        lambda event, kept: (event._replace(key="other"), kept),
        lambda event, kept: (event, kept | {"n": 0}),
        lambda event, kept: (event, kept | {"n": None}),
        lambda event, kept: (event, {"name": kept["name"]}),
        lambda event, kept: (event, kept | {"name": "Eve"}),
        lambda event, kept: (event, kept | {"name": placeholder(event.seq, NAMES[event.seq])}),
        lambda event, kept: (event, kept | {"name": placeholder(1, "Ada")}),
    ],
)
def test_the_original_exposes_a_stub_that_lies(original, lie):
    with pytest.raises(CheckFailed, match="is not true to"):
        check_original(copy_of(original, lie), original)
