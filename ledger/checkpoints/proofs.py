"""One event with its inclusion proof: a JSON file that can be checked without the rest of the ledger."""

import json
from base64 import b64decode, b64encode
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple, cast

from ...schemas.errors import CheckFailed, InputError
from ..log.format import MAX_EVENT_BYTES, Event, is_intact, parse
from ..log.reader import StrPath, parse_in, read_lines
from ..log.stubs import is_stub
from ..log.values import read_exact
from ..log.verify import verify
from .heads import Head, check_against, checkpoint_of, leaves
from .keys import read_signer, read_text, read_verifier
from .merkle import prove_inclusion, root_from_path
from .notes import open_note

MAX_PROOF_BYTES = 3 * MAX_EVENT_BYTES


class ProvenEvent(NamedTuple):
    event: Event
    head: Head
    signer: str | None


def prove(path: StrPath, seq: int, *, checkpoint: StrPath | None = None, key: StrPath | None = None) -> str:
    """The proof of an event under a given checkpoint, or else under a new one, which `key` signs."""
    if checkpoint and key:
        raise InputError("give --checkpoint for a checkpoint that exists, or --key to sign a new one")
    signer = read_signer(key) if key else None
    chain = verify(path)
    if checkpoint:
        [result] = check_against(chain, [checkpoint], [])
        if not result.ok:
            raise CheckFailed(result.message)
    note = read_text(checkpoint) if checkpoint else checkpoint_of(chain.require(), signer)
    size = Head.parse(open_note(note, [])[0]).size
    if not 1 <= seq <= size:
        raise InputError(f"{checkpoint or path} covers events 1 to {size}, and not event {seq}")
    _, line = next(islice(read_lines(path, end=chain.end), seq - 1, None))
    parse_in(path, line)
    if is_stub(line):
        raise InputError(f"event {seq} is withheld from {path}, so only the original ledger can prove it")
    hashes = [b64encode(node).decode() for node in prove_inclusion(leaves(chain), seq - 1, size)]
    return (
        json.dumps({"seq": seq, "line": line.decode(), "proof": hashes, "checkpoint": note}, indent=2) + "\n"
    )


def check_proof(
    file: StrPath, *, checkpoint: StrPath | None = None, public_keys: Sequence[StrPath] = ()
) -> ProvenEvent:
    """Raise CheckFailed unless the proof leads to its checkpoint, or to the one given.

    Anyone can make up a proof with a checkpoint to match. Trust comes from a key or a checkpoint of your own.
    """
    verifiers = [read_verifier(key) for key in public_keys]
    try:
        seq, line, path, note = _fields(read_exact(read_text(file, MAX_PROOF_BYTES).encode()))
        text, signer = open_note(read_text(checkpoint) if checkpoint else note, verifiers)
        head = Head.parse(text)
        if not is_intact(line):
            raise ValueError("the event's hash does not match its bytes")
        read_exact(line)
        event = parse(line)
        if (
            event.seq != seq
            or root_from_path(bytes.fromhex(event.hash), seq - 1, head.size, path) != head.root
        ):
            raise ValueError(
                f"it does not lead from event {seq} to the root of {checkpoint or 'its checkpoint'}"
            )
    except (ValueError, CheckFailed) as error:
        raise CheckFailed(f"{file}: the proof failed: {error}") from None
    return ProvenEvent(event, head, signer)


def _fields(proof: Any) -> tuple[int, bytes, list[bytes], str]:
    match proof:
        case {"seq": int(seq), "line": str(line), "proof": list(), "checkpoint": str(note)}:
            hashes = cast(list[object], proof["proof"])
            return seq, line.encode(), [b64decode(str(node), validate=True) for node in hashes], note
        case _:
            raise ValueError(
                "it lacks seq, line, proof or checkpoint, so `studyledger prove` did not write it"
            )
