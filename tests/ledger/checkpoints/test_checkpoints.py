import json
from base64 import b64encode

import pytest
from support import cli, events
from support.logfaults import make, rehash

from studyledger.ledger import verify
from studyledger.ledger.checkpoints import check_checkpoints, check_proof, checkpoint, keygen, prove
from studyledger.ledger.checkpoints.merkle import Tree
from studyledger.ledger.log import disk
from studyledger.schemas import CheckFailed, InputError


@pytest.fixture
def path(tmp_path):
    return make(tmp_path / "a.jsonl", 6)


@pytest.fixture
def keys(tmp_path):
    return keygen(tmp_path / "our lab+é")


@pytest.fixture
def note(path, keys):
    return saved(path.with_name("a.note"), checkpoint(path, keys.private))


def saved(file, text):
    file.write_bytes(text.encode())
    return file


def problem(path, note, *public_keys):
    [result] = check_checkpoints(path, [note], public_keys)
    assert result.ok == (result.problem is None)
    return result.problem


def test_the_commands_from_keygen_to_a_proof_checked_without_the_ledger(path, tmp_path):
    cli("keygen", "lab", cwd=tmp_path)
    note = saved(tmp_path / "note", cli("checkpoint", path, "--key", tmp_path / "lab.key").stdout)
    options = ["--checkpoint", note, "--public-key", tmp_path / "lab.pub"]
    assert "signed by lab" in cli("verify", make(path), *options).stdout
    proof = saved(tmp_path / "proof", cli("prove", path, 3, "--checkpoint", note).stdout)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:5]))
    report = json.loads(cli("verify", path, *options, "--json", status=1).stdout)
    assert not report["ok"] and "tail is cut" in report["checkpoints"][0]["problem"]
    path.unlink()
    assert "event 3 is among the first 7" in cli("prove", "--check", proof, *options[2:]).stdout


def test_the_leaves_are_the_32_bytes_of_each_hash(path):
    root = Tree(bytes.fromhex(event["hash"]) for event in events(path)).root()
    assert checkpoint(path) == f"studyledger/{events(path)[0]['data']['id']}\n7\n{b64encode(root).decode()}\n"


def test_keys_are_private_and_never_overwritten(keys):
    assert {file.stat().st_mode & 0o777 for file in keys[:2]} == {0o600}
    public = keys.public.read_bytes()
    keys.private.unlink()
    with pytest.raises(InputError, match="never overwritten"):
        keygen(keys.private.with_suffix(""))
    assert keys.public.read_bytes() == public and not keys.private.exists()


def test_a_key_of_the_wrong_kind_is_named_and_not_shown(path, note, keys):
    with pytest.raises(InputError, match="not a private key"):
        checkpoint(path, keys.public)
    with pytest.raises(InputError, match="it is a private key") as error:
        problem(path, note, keys.private)
    assert keys.private.read_text("utf-8")[-20:-1] not in str(error.value)
    with pytest.raises(InputError, match="id does not match"):
        problem(path, note, saved(keys.public, "x" + keys.verifier_key))
    with pytest.raises(InputError, match="add --checkpoint"):
        check_checkpoints(path, [], [keys.public])


def test_a_ledger_extends_its_checkpoints_in_any_order(path, note, keys):
    later = saved(path.with_name("later"), checkpoint(make(path), keys.private))
    results = check_checkpoints(make(path), [later, note, later], [keys.public])
    assert [result[1:4] for result in results] == [(True, size, "our-lab-é") for size in (10, 7, 10)]


def test_a_consistent_rewrite_passes_verify_and_fails_the_checkpoint(path, note, keys):
    path.write_bytes(rehash(path.read_bytes().replace(b'"n":1', b'"n":7')))
    assert verify(path).ok and "rewritten" in problem(path, note, keys.public)


def test_an_edit_that_keeps_the_stated_hashes_fails_the_checkpoint(path, note):
    path.write_bytes(path.read_bytes().replace(b'"n":1', b'"n":7'))
    assert "2 sound ones" in problem(path, note)
    with pytest.raises(CheckFailed, match="line 3"):
        checkpoint(path)


def test_a_checkpoint_of_another_ledger_or_signer_fails(path, note, keys):
    assert "another ledger" in problem(make(path.with_name("b.jsonl"), 9), note, keys.public)
    assert "none of the given" in problem(path, note, keygen(path.with_name("other")).public)


def test_an_unsigned_checkpoint_passes_only_when_no_key_is_given(path, keys):
    unsigned = saved(path.with_name("unsigned"), checkpoint(path))
    assert "no signature checked" in check_checkpoints(path, [unsigned])[0].message
    assert "not signed" in problem(path, unsigned, keys.public)


def test_no_changed_byte_of_a_note_changes_what_it_vouches_for(path, note, keys):
    sound = note.read_bytes()
    for i in range(len(sound) - 3):  # the last character of base64 has bits to spare
        note.write_bytes(sound[:i] + bytes([sound[i] ^ 2]) + sound[i + 1 :])
        assert problem(path, note, keys.public), i


def test_files_that_went_through_windows_still_check(path, note, keys):
    for file in (path, note, keys.public, keys.private):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert problem(path, note, keys.public) is None
    assert checkpoint(path, keys.private).strip() == note.read_text("utf-8-sig").strip()


def test_no_checkpoint_covers_an_append_that_may_yet_fail(path):
    with open(path, "ab") as file:
        disk.lock(file.fileno(), path)
        with pytest.raises(disk.LockHeld):
            checkpoint(path)


def test_every_event_is_proven_under_an_earlier_checkpoint(path, note, keys):
    for event in events(make(path))[:7]:
        proof = saved(path.with_name("proof"), prove(path, event["seq"], checkpoint=note))
        assert check_proof(proof, public_keys=[keys.public]).event._asdict() == event
    for seq in (0, 8):
        with pytest.raises(InputError, match="covers events 1 to 7"):
            prove(path, seq, checkpoint=note)


@pytest.mark.parametrize(
    "forge",
    [
        lambda proof, forged: {**proof, "line": proof["line"].replace('"n":1', '"n":7')},
        lambda proof, forged: {**proof, "line": forged["line"]},
        lambda proof, forged: {**proof, "seq": 4},
        lambda proof, forged: {**proof, "proof": proof["proof"][::-1]},
        lambda proof, forged: {**proof, "proof": proof["proof"][:-1]},
        lambda proof, forged: {**proof, "proof": [1, None, "é"]},
        lambda proof, forged: forged,
        lambda proof, forged: [proof],
    ],
)
def test_a_forged_proof_fails_against_a_key_and_against_a_checkpoint(path, note, keys, forge):
    honest = json.loads(prove(path, 3, key=keys.private))
    path.write_bytes(rehash(path.read_bytes().replace(b'"n":1', b'"n":7')))
    proof = saved(path.with_name("proof"), json.dumps(forge(honest, json.loads(prove(path, 3)))))
    for trust in ({"public_keys": [keys.public]}, {"checkpoint": note}):
        with pytest.raises(CheckFailed, match="the proof failed"):
            check_proof(proof, **trust)
