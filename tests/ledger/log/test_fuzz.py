"""Mutated ledgers: the readers and the writer must agree with a slow, plain reading of the format."""

import hashlib
import json
import random
import re
from contextlib import suppress

from support.logfaults import LONG, FaultyDisk, make, rehash

from studyledger.ledger import Ledger, verify
from studyledger.ledger.cli.describe import describe
from studyledger.ledger.log.reader import last_event, read_events
from studyledger.ledger.log.tail import tail
from studyledger.ledger.log.values import compacted, read_exact, write_exact
from studyledger.schemas import StudyLedgerError

PIECES = [
    *b'\n \r \r\n \n\n \0 \xff \xef\xbb\xbf " \\ { } [ , : 0 - null 1e999 NaN \\ud800 \\u001b'.split(b" "),
    *(b" ", b"9" * 25, b"[" * 300, b',"hash":"', b'{"seq":', b',"n":1', b'"format":true'),
]


def mutate(content, chance):
    for _ in range(chance.choice([1, 1, 2, 4])):
        ends = [0, *(found.end() for found in re.finditer(b"[\n:]", content))]
        at = chance.choice(
            [chance.randint(0, len(content)), chance.choice(ends), len(content) - 1, len(content)]
        )
        start = chance.choice(ends)
        piece = chance.choice(
            [b"", chance.choice(PIECES), chance.choice(PIECES), content[start : start + 280]]
        )
        content = content[:at] + piece + content[at + chance.choice([0, 0, 1, 3, 280, 9999]) :]
    return rehash(content) if chance.random() < 0.3 else content


def plain_verdict(content):
    """Whether it is sound, and the number of sound lines."""
    lines = content.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    while lines and not lines[-1].strip(b" \t\r"):
        lines.pop()
    prev = "0" * 64
    for seq, line in enumerate(lines, 1):
        line = line.removesuffix(b"\r")
        digest = hashlib.sha256(line.rpartition(b',"hash":"')[0]).hexdigest()
        end = f',"prev":"{prev}","hash":"{digest}"}}'.encode()
        if not line.startswith(b'{"seq":%d,"time":"' % seq) or not line.endswith(end):
            return False, seq - 1
        prev = digest
    return bool(lines), len(lines)


def check(path, content):
    path.write_bytes(content)
    found = verify(path)
    # Line 1 has rules beyond the chain, and the tests of verify cover those.
    assert found[:2] == plain_verdict(content) or re.search("ledger.created|format", found.problem)
    for read in (
        lambda: [describe(event) for event in read_events(path, end=found.end)],
        lambda: list(tail(path, count=2, types=("no*",))),
        lambda: last_event(path),
    ):
        with suppress(StudyLedgerError):
            read()
    for line in content.split(b"\n"):
        with suppress(ValueError):
            assert read_exact(line) == json.loads(line)
    assert path.read_bytes() == content
    try:
        with Ledger(path) as ledger:
            receipt = ledger.append("note", {})
    except StudyLedgerError:
        assert not found.ok and not found.torn_bytes
        assert path.read_bytes() == content
    else:
        assert path.read_bytes().startswith(content[: found.end.offset])
        if found.ok or found.torn_bytes:
            assert verify(path)[:3] == (True, receipt.seq, receipt.hash)
            assert receipt.seq - found.events in ((2, 3) if found.torn_bytes else (1,))
        elif content:
            assert not verify(path).ok, "an append hid the damage"


def test_mutated_ledgers_are_judged_rightly_and_break_nothing(tmp_path, monkeypatch):
    path = tmp_path / "a.jsonl"
    sound = make(path).read_bytes()
    disk = FaultyDisk(monkeypatch, tmp_path, syncs=False)
    for seed in range(50_000 if LONG else 1000):
        disk.arm()
        check(path, mutate(sound, random.Random(seed)))
        for saved in tmp_path.glob("*.torn-*"):
            saved.unlink()


def test_the_quick_reader_of_appended_objects_agrees_with_the_careful_one():
    keys = ['"a"', '"b"', r'"\u0061"', r'"\u0022\u002c\u0022"', r'"\""', '"+"', r'"\u002b"']
    atoms = [*keys, "1e+2", "1e+19", "1.50", "-0", "NaN", "1e999", r'"\ud800"', "[" * 99 + "]" * 99]
    atoms += map(str, (2**64, 2**64 - 1, -(2**63), -(2**63) - 1, 10**30))
    draw, taken = random.Random(0), 0

    def value(depth):
        if depth and draw.random() < 0.7:
            return draw.choice(atoms)
        items = [value(depth + 1) for _ in range(draw.randrange(4))]
        if depth and draw.random() < 0.5:
            return f"[{', '.join(items)}]"
        return "{" + ", ".join(f"{draw.choice(keys)}: {item}" for item in items) + "}"

    hidden = rb'{"a": 1, "a": "\u002c\u0022\u0022"}', b'{"a": [1e+2, 18446744073709551616]}'
    for raw in [*hidden, *(value(0).encode() for _ in range(5000))]:
        if compact := compacted(raw):
            assert compact == write_exact(read_exact(raw)), raw
            taken += 1
    assert 1000 < taken < 4000
