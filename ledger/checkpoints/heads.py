"""Making a checkpoint of a ledger's head, and checking that a ledger extends one."""

import re
from base64 import b64decode, b64encode
from binascii import unhexlify
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

from ...schemas.errors import InputError
from ..log import disk
from ..log.format import START, Position, stated_hash
from ..log.reader import StrPath, open_ledger, read_events, read_lines
from ..log.tree import Tree
from ..log.verify import Verification, verify
from .keys import read_signer, read_text, read_verifier
from .notes import Signer, open_note

_TEXT = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*")


class Head(NamedTuple):
    """The text of a C2SP tlog-checkpoint. Extension lines are accepted and have no meaning here."""

    origin: str
    size: int
    root: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _TEXT.fullmatch(text)):
            raise ValueError(
                "it is not a checkpoint, whose three lines are an origin, a size and a root hash"
            )
        return cls(found[1], int(found[2]), b64decode(found[3]))

    def encode(self) -> str:
        return f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"


class CheckpointResult(NamedTuple):
    file: Path
    ok: bool
    size: int | None
    signer: str | None
    """The name of the given public key that signed it."""
    problem: str | None

    @property
    def message(self) -> str:
        if not self.ok:
            return f"{self.file}: failed: {self.problem}"
        signed = f"signed by {self.signer}" if self.signer else "no public key given, so no signature checked"
        return f"{self.file}: the ledger extends this checkpoint of events 1 to {self.size:,} ({signed})"


def checkpoint(path: StrPath, key: StrPath | None = None) -> str:
    """A signed note over every event so far; with no key, its three lines of text alone."""
    signer = None if key is None else read_signer(key)
    return checkpoint_of(verify(path).require(), signer)


def checkpoint_of(chain: Verification, signer: Signer | None) -> str:
    text = Head(origin(chain), chain.events, Tree(leaves(chain)).root()).encode()
    # A published checkpoint cannot be taken back, so it must not cover an append that may yet fail.
    with open_ledger(chain.path) as file, disk.between_appends(file.fileno(), chain.path) as quiet:
        if not quiet:
            raise disk.LockHeld(f"{chain.path} is held by a writer that is stuck in an append; try again")
        with suppress(OSError):  # read-only media have no sync
            disk.sync(file.fileno())
    verify(chain.path, start=chain.end, until=chain.events).require()
    return signer.sign(text) if signer else text


def check_checkpoints(
    path: StrPath, checkpoints: Sequence[StrPath], public_keys: Sequence[StrPath] = ()
) -> list[CheckpointResult]:
    """Whether the ledger's sound lines extend each checkpoint. If keys are given, one must have signed it."""
    return check_against(verify(path), checkpoints, public_keys) if checkpoints or public_keys else []


def check_against(
    chain: Verification, checkpoints: Sequence[StrPath], public_keys: Sequence[StrPath]
) -> list[CheckpointResult]:
    """check_checkpoints() for a ledger that has just been verified. It makes one pass for all of them."""
    if public_keys and not checkpoints:
        raise InputError("a public key only checks a checkpoint; add --checkpoint FILE")
    verifiers = [read_verifier(key) for key in public_keys]
    files = [Path(file) for file in checkpoints]
    results: dict[Path, CheckpointResult] = {}
    opened: list[tuple[Head, Path, str | None]] = []
    for file in files:
        try:
            text, signer = open_note(read_text(file), verifiers)
            opened.append((Head.parse(text), file, signer))
        except ValueError as error:
            results[file] = CheckpointResult(file, False, None, None, str(error))
    problems = mismatches(chain, [head for head, _, _ in opened])
    for head, file, signer in opened:
        results[file] = CheckpointResult(file, problems[head] is None, head.size, signer, problems[head])
    return [results[file] for file in files]


def mismatches(chain: Verification, heads: Sequence[Head]) -> dict[Head, str | None]:
    """For each head, why the ledger does not extend it, or None if it does."""
    tree, stream, found = Tree(), leaves(chain), dict[Head, str | None]()
    for head in sorted(heads, key=lambda head: head.size):
        tree.extend(islice(stream, head.size - tree.size))
        found[head] = _mismatch(head, chain, tree)
    return found


def leaves(chain: Verification, start: Position = START) -> Iterator[bytes]:
    return (unhexlify(stated_hash(line)) for _, line in read_lines(chain.path, start=start, end=chain.end))


def origin(chain: Verification) -> str:
    created = next(read_events(chain.path, end=chain.end))
    return "studyledger/" + quote(str(created.data.get("id")), safe="")


def _mismatch(head: Head, chain: Verification, tree: Tree) -> str | None:
    if head.size == 0:
        return "it covers no event, so it vouches for nothing"
    if chain.events and head.origin != origin(chain):
        return f"it is of another ledger: {head.origin[:80]}, not {origin(chain)[:80]}"
    if head.size > chain.events:
        return (
            f"it covers {head.size:,} events and the ledger has {chain.events:,} sound ones: its tail is cut"
        )
    if head.root != tree.root():
        return f"events 1 to {head.size:,} are not those that it covers: the ledger was rewritten"
    return None
