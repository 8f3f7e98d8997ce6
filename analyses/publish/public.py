"""The texts that are published in any case: the plan, the study's code and this software's own wording."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

from ...ledger.steps.texts import strings_in
from ..transcripts.owners import beginnings
from .passages import Finder, words
from .source import Source

_LONGEST_LABEL = 60


class PublicTexts:
    def __init__(self, source: Source, unstored: Sequence[str] = ()) -> None:
        """`unstored` is the study's code, if the ledger does not hold it."""
        code = [*unstored, *(text for sha256, text in source.files.items() if sha256 in source.code)]
        trees = list(_parsed(code))
        self.registered = [
            *strings_in(source.plan),
            *code,
            *(text for tree in trees for text in _literals(tree)),
        ]
        """The texts of the plan and of the study's code."""
        self.listed = [*_listed_in_plan(source.plan), *(text for tree in trees for text in _listed(tree))]
        """Those that are entries of a list, as items would be."""
        self._labels = {*strings_in(source.plan), *_keys_in(source.plan), *_own_names()}
        self._labels.update(name for tree in trees for name in _names(tree))
        self._labels.update(name for (table, _), row in source.rows.items() for name in (table, *row))
        self._names = {id for _, id in source.rows}
        self._names.update(name for unit in source.parents for name in (*beginnings(unit), *unit.split("/")))
        self._authors_texts = [*map(words, (*self.registered, *self._names))]
        self._texts = [*self._authors_texts, *map(words, source.facts), *_own_texts()]
        self._words = set[str]().union(*self._texts)

    def is_label(self, text: str) -> bool:
        """Whether a text is the name of a unit, or a short one that the plan or the code spells out."""
        return text in self._names or not text or (len(text) <= _LONGEST_LABEL and text in self._labels)

    def is_plain(self, message: str) -> bool:
        """Whether a message is made only of numbers and of words that are published anyway."""
        return all(word in self._words or word.isdigit() for word in words(message))

    def among(self, passages: set[str]) -> set[str]:
        return Finder(passages).found_in_words(self._texts)

    def by_the_authors(self, passages: set[str]) -> set[str]:
        """Those that the plan, the study's code or the name of a unit holds."""
        return Finder(passages).found_in_words(self._authors_texts)


def _parsed(code: list[str]) -> Iterator[ast.AST]:
    for text in code:
        with suppress(SyntaxError, ValueError):  # a registered file need not be one that the study imports
            yield ast.parse(text)


def _literals(tree: ast.AST) -> Iterator[str]:
    return (
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )


def _names(tree: ast.AST) -> Iterator[str]:
    """The literals of some code, and the names that can become the keys of an object."""
    yield from _literals(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg:
            yield node.arg
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield node.target.id


def _listed(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        entries = (
            node.values if isinstance(node, ast.Dict) else node.elts if isinstance(node, ast.List) else []
        )
        yield from (text for entry in entries if isinstance(entry, ast.Constant) for text in _literals(entry))


def _listed_in_plan(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        yield from strings_in(value)
    elif isinstance(value, dict):
        for name, item in cast("dict[str, Any]", value).items():
            yield from _listed_in_plan(item) if name != "sandbox" else ()


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from cast("dict[str, Any]", value)
        value = list(cast("dict[str, Any]", value).values())
    if isinstance(value, list):
        for item in cast("list[Any]", value):
            yield from _keys_in(item)


def _own_files(*packages: str) -> Iterator[Path]:
    for package in packages:
        yield from Path(str(files(f"studyledger.{package}"))).rglob("*")


@cache
def _own_texts() -> list[list[str]]:
    found = _own_files("schemas", "ledger", "replay", "analyses")
    return [
        words(file.read_text("utf-8"))
        for file in found
        if file.suffix in (".py", ".sql", ".html", ".js", ".css")
    ]


@cache
def _own_names() -> set[str]:
    """What the built-in studies can write into an event by themselves."""
    code = [
        file.read_text("utf-8") for file in _own_files("schemas", "ledger.studies") if file.suffix == ".py"
    ]
    return {name for tree in _parsed(code) for name in _names(tree)}
