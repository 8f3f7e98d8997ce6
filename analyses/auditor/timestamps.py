"""The timestamps in a ledger: whether they are its own, who signed them, and the seed that one gave."""

from base64 import b64decode
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...ledger.checkpoints.heads import Head, mismatches
from ...ledger.log.format import Event
from ...ledger.log.reader import StrPath
from ...ledger.log.verify import Verification
from ...schemas.wording import counted, listed
from .findings import Check, Deviation, violation

TIMESTAMPS = "timestamps"


class _Stamp(NamedTuple):
    seq: int
    head: Head
    time: str


class Timestamps:
    """Sees each admitted event in order."""

    def __init__(self) -> None:
        self._stamps: list[Event] = []
        self._registration: Event | None = None
        self._registered_by = 0
        """The last event that fixes the plan, the files or the items."""
        self._first_run = self._end = 0

    def see(self, event: Event) -> None:
        match event.type:
            case "study.stamped":
                self._stamps.append(event)
            case "study.registered" | "row.frozen" | "battery.frozen" if not self._first_run:
                self._registration = self._registration or event
                self._registered_by = event.seq
            case "run.started":
                self._first_run = self._first_run or event.seq
            case "study.finished" | "study.stopped":
                self._end = event.seq
            case _:
                pass

    def check(self, chain: Verification, roots: Sequence[StrPath]) -> tuple[list[Check], list[Deviation]]:
        found = [violation("chosen_seed", [seq], text) for seq, text in self._seed_problems()]
        if not (self._stamps or roots):
            return [], found
        from ...ledger.checkpoints.timestamps import (
            check_signature,
            read_roots,
            seed_of,
            stated_time,
            written,
        )

        certificates, sound = read_roots(roots), list[_Stamp]()
        for event in self._stamps:
            data = event.data
            try:
                token, head = b64decode(data["token"], validate=True), Head.parse(data["checkpoint"])
                if written(stated_time(token, data["checkpoint"])) != data["time"]:
                    raise ValueError("its time is not the token's")
                if data["seed"] is not None and (
                    data["seed"] != seed_of(token) or head.size < self._registered_by
                ):
                    raise ValueError("its seed is not that of a token for the whole registration")
                if certificates:
                    check_signature(token, data["checkpoint"], certificates)
                sound.append(_Stamp(event.seq, head, data["time"]))
            except ValueError as error:
                found.append(_failed(event.seq, str(error)))
        problems = mismatches(chain, [stamp.head for stamp in sound])
        found += [_failed(stamp.seq, problem) for stamp in sound if (problem := problems[stamp.head])]
        sound = [stamp for stamp in sound if not problems[stamp.head]]
        return [Check(TIMESTAMPS, bool(roots and self._stamps), self._note(sound, bool(roots)))], found

    def _seed_problems(self) -> list[tuple[int, str]]:
        if self._registration is None or self._registration.type != "study.registered":
            return []
        data = self._registration.data
        operations: Any = data["plan"]["operations"]
        giving = [stamp.seq for stamp in self._stamps if stamp.data["seed"] is not None]
        owed = (
            operations.get("timestamp_url") and data["plan"].get("seed") is None and not data.get("derived")
        )
        if data["seed"] is not None and owed and data["source"] == "run":
            return [
                (
                    self._registration.seq,
                    "The plan leaves the seed to a timestamp, and the registration sets it.",
                )
            ]
        due = [stamp.seq for stamp in self._stamps[:1]] if data["seed"] is None else []
        if giving != due:
            return [([*giving, *due][-1], "The seed does not come from the first timestamp alone.")]
        if data["seed"] is None and self._first_run and not (giving and giving[0] < self._first_run):
            return [(self._first_run, "The run started before a timestamp had given its seed.")]
        return []

    def _note(self, sound: Sequence[_Stamp], signed: bool) -> str:
        if not self._stamps:
            return "the ledger holds none"
        authorities = listed(list(dict.fromkeys(stamp.data["authority"] for stamp in self._stamps)))
        tokens = f"{counted(len(self._stamps), 'token')} from {authorities}"
        if not signed:
            return (
                f"{tokens}, which prove nothing until --timestamp-root names the authority's root certificate"
            )
        if not sound:
            return f"{tokens}, of which none holds"
        facts = [f"{tokens}, checked against the given root"]
        if first := next((stamp for stamp in sound if stamp.head.size >= self._registered_by), None):
            early = not self._first_run or first.seq < self._first_run
            facts.append(
                f"the registration existed by {first.time}{'' if early else ', after the run began'}"
            )
        last = max(sound, key=lambda stamp: stamp.head.size)
        facts.append(f"events 1 to {last.head.size:,} existed by {last.time}")
        if self._end:
            facts.append(f"the study's end is {'' if last.head.size >= self._end else 'NOT '}among them")
        if first and first.seq == self._stamps[0].seq and self._stamps[0].data["seed"]:
            facts.append("the seed comes from the first token, so it was unknown when the plan was fixed")
        return f"{', '.join(facts)}, though no token shows that nothing was run or registered earlier"


def _failed(seq: int, problem: str) -> Deviation:
    return violation("timestamp", [seq], f"A timestamp does not hold: {problem}.")
