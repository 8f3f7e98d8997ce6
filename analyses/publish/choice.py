"""Deciding what to withhold: the named units, their items, and whatever else holds their text.

A text comes into a ledger in a row, a registered file or a reply. A passage that also came in by way of a row
or a reply that stays is not the withheld unit's own: two models may well give the same answer. Any other
passage is followed to wherever it went, and the unit or line that holds it is withheld too.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TypeVar

from ...ledger.steps.texts import strings_in
from ...schemas.errors import InputError
from ..transcripts.owners import beginnings
from .passages import WORDS, Finder, is_distinctive, passages, words
from .public import PublicTexts
from .source import Line, Row, Source

Holder = TypeVar("Holder")


@dataclass
class Choice:
    everything: bool = False
    units: set[str] = field(default_factory=set[str])
    rows: set[Row] = field(default_factory=set[Row])
    steps: set[str | int] = field(default_factory=set[str | int])
    """The withheld steps that are in no unit."""
    files: set[str] = field(default_factory=set[str])
    passages: set[str] = field(default_factory=set[str])
    """What must be found nowhere in the package."""
    shared: set[str] = field(default_factory=set[str])
    """Passages of the withheld units that stay, because other units or rows have them in their own right."""
    own_cells: set[str] = field(default_factory=set[str])
    """Passages of the withheld rows that no other row has. However short, one may be somebody's name."""

    def covers(self, line: Line) -> bool:
        return line.is_step and (line.step in self.steps if line.unit is None else line.unit in self.units)

    def add(self, line: Line) -> None:
        if line.unit is None:
            self.steps.add(line.step)
        else:
            self.units.add(line.unit)

    @property
    def size(self) -> int:
        return len(self.units) + len(self.rows) + len(self.steps)


def named(source: Source, names: Iterable[str]) -> Choice:
    """The units with these names, or of the items with these ids, and all others that use the same item."""
    choice, ids = Choice(), {id for _, id in source.rows}
    for name in names:
        if name not in source.parents and name not in ids and name not in source.steps:
            near = get_close_matches(name, [*ids, *source.parents][:10_000], n=1)
            hint = f"Did you mean {near[0]!r}?" if near else "The table `units` lists them."
            raise InputError(f"{source.path} has no unit or item {name!r}. {hint}")
        choice.units.update({name} & source.parents.keys())
        choice.rows.update(row for row in source.rows if row[1] in beginnings(name))
        choice.steps.update({name} & source.steps)
    unmatched = {unit for unit in choice.units if ids.isdisjoint(beginnings(unit))}
    choice.rows |= _rows_quoted_by(source, unmatched)
    _add_equal_items(source, choice)
    ids = {id for _, id in choice.rows}
    choice.units.update(unit for unit in source.parents if not ids.isdisjoint(beginnings(unit)))
    return choice


def everything(source: Source) -> Choice:
    return Choice(everything=True, units=set(source.parents), rows=set(source.rows), steps=set(source.steps))


def follow(source: Source, public: PublicTexts, choice: Choice) -> None:
    """Add all that holds the chosen text, and all that holds the text of those, until nothing is left."""
    size = -1
    while size != choice.size:
        for unit, parent in source.parents.items():  # a unit starts after the one that encloses it
            if parent in choice.units:
                choice.units.add(unit)
        size = choice.size
        _follow_once(source, public, choice)
    _add_files(source, public, choice)


def _rows_quoted_by(source: Source, units: set[str]) -> set[Row]:
    """For units that are not named after their item: the rows whose own passages are in their requests."""
    holders: defaultdict[str, set[Row]] = defaultdict(set)
    for row in source.rows if units else ():
        for passage in filter(is_distinctive, _passages_of(source.cells_of(row))):
            holders[passage].add(row)
    finder = Finder(passage for passage, rows in holders.items() if len(rows) == 1)
    asked = (
        text for line in source if line.unit in units and line.is_request for text in source.texts_of(line)
    )
    return {row for passage in finder.found_in(asked) for row in holders[passage]}


def _add_equal_items(source: Source, choice: Choice) -> None:
    """A long text that several rows hold, or that a service gave to several units, is one item.

    A text that most of them hold is no item, but wording that they share.
    """
    rows = {row: _long(source.cells_of(row)) for row in source.rows}
    units: dict[str, set[int]] = {unit: set() for unit in source.parents}
    for line in source:
        if line.unit in units and line.event.type in ("http.responded", "work.done"):
            units[line.unit] |= _long(source.texts_of(line))
    choice.rows |= _holding_the_same(rows, choice.rows)
    choice.units |= _holding_the_same(units, choice.units)


def _long(texts: Iterable[str]) -> set[int]:
    return {hash(text) for text in texts if len(words(text)) >= WORDS}


def _holding_the_same(texts: dict[Holder, set[int]], chosen: set[Holder]) -> set[Holder]:
    holders = Counter(text for held in texts.values() for text in held)
    items = {text for each in chosen for text in texts[each] if holders[text] <= max(2, len(texts) / 2)}
    return {each for each, held in texts.items() if held & items}


def _follow_once(source: Source, public: PublicTexts, choice: Choice) -> None:
    items = {passage for row in choice.rows for passage in _passages_of(source.cells_of(row))}
    asked, said, derived = set[str](), set[str](), set[str]()
    for line in filter(choice.covers, source):
        found = _passages_of(source.texts_of(line)) - items
        if line.is_request:
            asked |= found - said - derived
        elif line.is_outcome:
            said |= found - asked
        elif line.event.type != "unit.dropped":  # its wording is the study's, and may stay
            derived |= found - asked - said
    wanted = items | asked | said | derived
    finder = Finder(wanted)
    shared = finder.found_in(
        cell for row in source.rows.keys() - choice.rows for cell in source.cells_of(row)
    )
    choice.own_cells = items - shared
    held: list[tuple[Line, set[str]]] = []
    heard: defaultdict[str | None, set[str]] = defaultdict(set)
    for line in () if choice.everything else source:
        if line.is_step and not choice.covers(line) and (found := finder.found_in(source.texts_of(line))):
            if line.is_outcome:
                # An item that a model recites from memory is still the item.
                recited = {passage for passage in found & items if passage.count(" ") >= WORDS // 2}
                shared |= found - heard[line.unit] - recited
            elif line.is_request:
                shared |= found & asked
                heard[line.unit] |= found
            elif line.unit is not None:  # the same answer gives the same hash or normal form in any unit
                shared |= (found & (derived | asked)) - heard[line.unit]
            held.append((line._replace(raw=b"", event=line.event._replace(data={})), found))
    published = public.among(wanted)
    choice.passages, choice.shared = wanted - shared - published, shared - published
    for line, found in held:
        if any(is_distinctive(passage) for passage in found & choice.passages):
            choice.add(line)
    _refuse_registered_items(public, items - shared)


def refuse_quoted_cells(source: Source, choice: Choice, reason: str) -> None:
    """A reason or a step's name may hold no short cell of a named item. The last search finds long ones."""
    finder = Finder(cell for cell in choice.own_cells & choice.passages if not is_distinctive(cell))

    def refuse(place: str, text: object) -> None:
        if found := finder.found_in(strings_in(text)):
            raise InputError(
                f"Nothing was published, because withheld text would remain in {place}: {min(found)!r}. "
                "The names of steps and the reasons given can never be withheld."
            )

    refuse("the reason for withholding", reason)
    for line in source:
        if not line.is_step:
            refuse(f"the reason on line {line.event.seq}", line.event.data.get("reason"))
        elif choice.covers(line):
            refuse(f"the name of the step on line {line.event.seq}", line.event.key)


def _refuse_registered_items(public: PublicTexts, items: set[str]) -> None:
    long = (passage for passage in items if passage.count(" ") >= 2 and len(passage) >= 20)
    if found := Finder(long).found_in(public.registered):
        raise _in_the_registration(min(found))


def _add_files(source: Source, public: PublicTexts, choice: Choice) -> None:
    """Withhold each registered file that holds a withheld item or reply, or the item of a withheld prompt."""
    data = {sha256: text for sha256, text in source.files.items() if sha256 not in source.code}
    cells = {sha256: set(filter(is_distinctive, _passages_of(_cells(text)))) for sha256, text in data.items()}
    listed = set(filter(is_distinctive, _passages_of(public.listed)))
    # Even a common word is an item where it is a whole cell of the file.
    private = choice.own_cells - public.by_the_authors(choice.own_cells)
    item_cells = {sha256: _passages_of(_cells(text)) & private for sha256, text in data.items()}
    finder = Finder(listed.union(*cells.values(), *item_cells.values()))
    users: defaultdict[str, set[str | None]] = defaultdict(set)
    kept: set[str] = set()
    for line in source if listed or data else ():
        if line.is_request:
            for passage in finder.found_in(source.texts_of(line)):
                (users[passage].add(line.unit) if choice.covers(line) else kept.add(passage))
    users = defaultdict(set, {passage: units for passage, units in users.items() if passage not in kept})
    if len(source.parents) > 1 and (own := [p for p in listed if len(users[p] - {None}) == 1]):
        raise _in_the_registration(min(own))
    # What most units are asked is a template, and is published as the plan is.
    templates = {passage for passage, units in users.items() if len(units) > max(1, len(source.parents) / 2)}
    particular = {passage for passage, units in users.items() if units} - templates
    particular -= public.among(particular)
    named_cells = set[str]() if choice.everything else choice.own_cells
    finder = Finder(each for each in choice.passages if is_distinctive(each) or each in named_cells)
    for sha256, text in data.items():
        found = finder.found_in([text])
        holds_an_item = bool(item_cells[sha256] - templates - kept)
        is_wording = cells[sha256] and cells[sha256] <= templates | kept | public.among(cells[sha256])
        if is_wording and not holds_an_item:
            choice.passages -= set(filter(is_distinctive, found))  # a short one is then listed
        elif holds_an_item or found or cells[sha256] & particular:
            choice.files.add(sha256)
            choice.passages |= cells[sha256] & particular


def _cells(text: str) -> Iterator[str]:
    """The pieces of a file that could each be an item, whether it is plain text, a table or JSON."""
    return iter(re.split(r'[\n\t",;|$]|\\n|[{}]', text))


def _in_the_registration(passage: str) -> InputError:
    return InputError(
        f"The plan or the study's code holds the text of a withheld item ({passage!r}), and those can never "
        "be withheld. Only items that a study takes from a table or a file can be left out."
    )


def _passages_of(texts: Iterable[str]) -> set[str]:
    return {passage for text in texts for passage in passages(text)}
