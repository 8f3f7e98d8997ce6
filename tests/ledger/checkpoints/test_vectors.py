import hashlib
import json

import pytest
from support import shared

from studyledger.ledger.checkpoints.heads import Head
from studyledger.ledger.checkpoints.merkle import Tree, leaf_hash, node_hash, prove_inclusion, root_from_path
from studyledger.ledger.checkpoints.notes import Signer, Verifier, open_note

TEXT = "example.org/log\n1\nAAAA\n"


def vectors(name):
    return json.loads(shared(f"transparency/{name}.json").read_text("utf-8"))


def root_by_definition(leaves):
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    split = max(2**power for power in range(20) if 2**power < len(leaves))
    return hashlib.sha256(
        b"\1" + root_by_definition(leaves[:split]) + root_by_definition(leaves[split:])
    ).digest()


def test_the_published_hashes_roots_and_inclusion_proofs():
    data, unhex = vectors("rfc6962"), bytes.fromhex
    leaves, leaf, node = [*map(unhex, data["leaves"])], data["hasher"]["leaf"], data["hasher"]["node"]
    assert leaf_hash(unhex(leaf["data"])).hex() == leaf["hash"]
    assert node_hash(unhex(node["left"]), unhex(node["right"])).hex() == node["hash"]
    assert [leaf_hash(leaf).hex() for leaf in leaves] == data["leaf_hashes"]
    assert [Tree(leaves[:size]).root().hex() for size in range(9)] == data["roots_by_size"]
    for case in data["inclusion"]:
        index, size = case["leaf_index"], case["tree_size"]
        path = prove_inclusion(leaves, index, size)
        assert [node.hex() for node in path] == case["proof"]
        assert root_from_path(leaves[index], index, size, path).hex() == case["root"]


def test_a_growing_tree_passes_through_both_roots_of_each_published_consistency_case():
    data = vectors("rfc6962")
    leaves = [*map(bytes.fromhex, data["leaves"])]
    for case in data["consistency"]:
        tree = Tree(leaves[: case["size1"]])
        assert tree.root().hex() == case["root1"]
        tree.extend(leaves[case["size1"] : case["size2"]])
        assert tree.root().hex() == case["root2"]


def test_every_leaf_of_every_small_tree_is_proven_at_its_place_and_no_other():
    for size in range(1, 67):
        leaves = [bytes([i]) for i in range(size)]
        root = root_by_definition(leaves)
        assert Tree(leaves).root() == root
        for index, leaf in enumerate(leaves):
            path = prove_inclusion(leaves, index, size)
            assert root_from_path(leaf, index, size, path) == root
            assert root_from_path(b"other", index, size, path) != root
            assert root_from_path(leaf, index + 1, size, path) != root
            assert root_from_path(leaf, index, size, [*path, root]) is None


def test_the_published_notes_open_with_each_key_and_not_when_changed():
    for case in vectors("signed-notes")["notes"]:
        for key in case["verifier_keys"]:
            verifier = Verifier.parse(key)
            assert verifier.encode() == key
            assert open_note(case["note"], [verifier]) == (case["text"], verifier.name)
            with pytest.raises(ValueError, match="was changed"):
                open_note("x" + case["note"], [verifier])


def test_signing_reproduces_a_published_signature():
    case = vectors("signed-notes")["notes"][1]
    assert Signer("EnochRoot", bytes(32)).sign(case["text"]).split("\n")[-2] in case["note"].split("\n")


def test_the_published_checkpoint_is_read():
    [case] = vectors("signed-notes")["checkpoints_parse_only"]
    head = Head.parse(open_note(case["note"], [])[0])
    assert head == (case["origin"], case["size"], bytes.fromhex(case["root_hex"]))


def test_unknown_keys_are_ignored_and_one_known_key_that_fails_rejects_the_note():
    ours, namesake = Signer("lab", bytes(32)), Signer("lab", b"\1" * 32)
    note = ours.sign(TEXT) + namesake.sign("another text\n").split("\n\n")[1]
    assert open_note(note, [ours.verifier]) == (TEXT, "lab")
    with pytest.raises(ValueError, match="was changed"):
        open_note(note, [ours.verifier, namesake.verifier])
    with pytest.raises(ValueError, match="none of the given"):
        open_note(ours.sign(TEXT), [namesake.verifier])


@pytest.mark.parametrize(
    "text", ["o\n01\n{}\n", "o\n-1\n{}\n", "\n1\n{}\n", "o\n1\nAAAA\n", "o\n1\n{}\n\nx\n"]
)
def test_a_malformed_checkpoint_is_refused(text):
    root = "A" * 43 + "="
    assert Head.parse(f"o\n1\n{root}\nan extension\n").size == 1
    with pytest.raises(ValueError, match="not a checkpoint"):
        Head.parse(text.format(root))
