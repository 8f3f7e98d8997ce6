"""Importing reviews that were gathered elsewhere: all of a file or none of it, and each review once."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from os import PathLike
from pathlib import Path

import orjson

from ....schemas.errors import InputError
from ....schemas.peer_review.events import Observation, ReviewImported
from ....schemas.wording import listed
from ... import check_exact, draw, import_events
from .observations import ObservationFile, read_observations


@dataclass(frozen=True)
class Imported:
    added: int
    already_there: int
    simulated: bool
    warnings: tuple[str, ...]


def import_observations(
    ledger: str | PathLike[str], file: str | PathLike[str], plan: str | PathLike[str]
) -> Imported:
    """Add the reviews of an observation file to a ledger, which is created if missing."""
    file = Path(file)
    source = read_observations(file)
    simulated = _is_simulated(file, source)
    keys = dict(_keys(source))
    rows = {key: _as_event(file, line, source.observations[line]) for line, key in keys.items()}
    held = import_events(ledger, plan, rows)
    known = {event.key for event in held}
    new = {line: source.observations[line] for line, key in keys.items() if key not in known}
    pairs: set[tuple[object, object]] = {(each.data.get("reviewer"), each.data.get("paper")) for each in held}
    warnings = tuple(_warnings(source, new, pairs))
    return Imported(len(new), len(keys) - len(new), simulated, warnings)


def _is_simulated(file: Path, source: ObservationFile) -> bool:
    lines = {observation.simulated: line for line, observation in reversed(source.observations.items())}
    if len(lines) > 1:
        raise InputError(
            f"{file}, line {lines[True]}: simulated is true, but not on line {lines[False]}. "
            "A ledger is simulated or real for life, so nothing was imported. Split the file."
        )
    return True in lines


def _keys(source: ObservationFile) -> Iterator[tuple[int, str]]:
    """A review is known by its values, and by how many rows of its file had the same ones before it.

    Its text is left out, because a spreadsheet changes white space.
    """
    seen = Counter[str]()
    for line, observation in source.observations.items():
        values = observation.model_dump(exclude={"text", "simulated", "seed"}, exclude_none=True)
        digest = sha256(orjson.dumps(values, option=orjson.OPT_SORT_KEYS)).hexdigest()[:24]
        seen[digest] += 1
        yield line, f"review/{digest}/{seen[digest]}"


def _as_event(file: Path, line: int, observation: Observation) -> ReviewImported:
    try:
        check_exact(observation.model_dump())
    except InputError as error:
        raise InputError(f"{file}, line {line}: {error}. Nothing was imported.") from None
    return ReviewImported.model_construct(**dict(observation))


def _warnings(
    source: ObservationFile, new: dict[int, Observation], pairs: set[tuple[object, object]]
) -> Iterator[str]:
    if source.unused:
        yield f"These are no part of an observation, and were left out: {listed(source.unused)}."
    if partial := [f"line {line}" for line, observation in new.items() if _lacks_a_score(observation)]:
        yield f"A shown review has no score on some dimension, and counts on the others: {listed(partial)}."
    if larger := [f"line {line}" for line, each in new.items() if len(each.context) > each.dose]:
        yield f"More reviews were shown than the dose asked for: {listed(larger)}."
    if other := [f"line {line}" for line, each in new.items() if _departs_from_its_seed(each)]:
        yield f"The coin is not the one that the row's seed gives: {listed(other)}."
    again: list[str] = []
    for line, observation in new.items():
        if (pair := (observation.reviewer, observation.paper)) in pairs:
            again.append(f"line {line}")
        pairs.add(pair)
    if again:
        yield (
            f"The same reviewer has reviewed the same paper before: {listed(again)}. Each row counts as a "
            "review. If they are copies or corrections, import a clean file into a new ledger."
        )
    spellings = defaultdict[str, set[str]](set)
    for reviewer, _ in pairs:
        spellings[str(reviewer).strip().casefold()].add(repr(reviewer))
    if alike := sorted(" and ".join(sorted(names)) for names in spellings.values() if len(names) > 1):
        yield f"These count as different reviewers, though their names are nearly the same: {listed(alike)}."


def _departs_from_its_seed(observation: Observation) -> bool:
    place = (observation.reviewer, observation.session, observation.position)
    if observation.seed is None or observation.coin is None or None in place:
        return False
    return [observation.coin] != draw(observation.seed, "dose/{}/{}/{}".format(*place), (5, 20), 1)


def _lacks_a_score(observation: Observation) -> bool:
    return any(None in vars(shown.scores).values() for shown in observation.context)
