"""The files that a query would write, so that none of them is a ledger."""

import os
import re
from collections.abc import Iterator
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple

import duckdb

from ..ledger.log.outputs import is_ledger, spare_ledgers
from ..schemas.errors import InputError

# Profiles and logs go to a file that a setting names, and home_directory says what ~ in a target means.
_HARMLESS_SETTINGS = """
SELECT list(name) FROM duckdb_settings() WHERE NOT regexp_matches(name, 'profil|(^|_)log|home_dir|config')
"""
_BEFORE_THE_TARGET = {"COPY": "TO", "EXPORT": "DATABASE"}


class _Token(NamedTuple):
    text: str
    is_string: bool
    depth: int
    """How many parentheses are open after it."""


def lock_file_settings(db: duckdb.DuckDBPyConnection) -> None:
    """From here on, only COPY and EXPORT can write over a file."""
    db.execute("SET allowed_configs = ?", db.execute(_HARMLESS_SETTINGS).fetchall()[0])
    db.execute("SET lock_configuration = true")


def check_targets(db: duckdb.DuckDBPyConnection, statement: str) -> None:
    """Raise InputError if a COPY or EXPORT anywhere in `statement` would replace or delete a ledger."""
    for target in _targets(db, statement):
        path = os.path.expanduser(re.sub(r"^file:(//(localhost)?)?(?=/)", "", target))
        folder, name = os.path.split(path)
        spare_ledgers(path, os.path.join(folder, f"tmp_{name}"))  # DuckDB writes that one first.
        for inside, _, names in os.walk(path):
            if found := next((name for name in names if is_ledger(os.path.join(inside, name))), None):
                raise InputError(
                    f"{target} holds the ledger {found}, and a query may empty the folder that it writes "
                    "to. Choose another folder."
                )


def _targets(db: duckdb.DuckDBPyConnection, statement: str) -> Iterator[str]:
    tokens = _tokens(statement)
    for start, command in enumerate(tokens):
        if word := _BEFORE_THE_TARGET.get(command.text.upper()):
            clause = list(takewhile(lambda token, depth=command.depth: token.depth >= depth, tokens[start:]))
            for place, token in enumerate(clause[:-1], 1):
                if token.depth == command.depth and token.text.upper() in (word, "TO"):
                    yield _name(db, clause[place:], command.depth)


def _name(db: duckdb.DuckDBPyConnection, tokens: list[_Token], depth: int) -> str:
    """The file that `tokens` begin with: a string, an expression in parentheses or a bare name."""
    if tokens[0].text[0] in "?$" and not tokens[0].is_string:
        raise InputError("Write the name of the file into the query itself, and not as a parameter.")
    if tokens[0].is_string:
        expression = "\n".join(token.text for token in takewhile(lambda token: token.is_string, tokens))
    elif tokens[0].text == "(":
        expression = " ".join(t.text for t in takewhile(lambda token: token.depth > depth, tokens)) + ")"
    else:
        joined = takewhile(lambda pair: "." in (pair[0].text, pair[1].text), pairwise(tokens))
        parts = [tokens[0].text, *(token.text for _, token in joined)]
        return "".join(part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts)
    return str(db.execute(f"SELECT {expression}").fetchall()[0][0])


def _tokens(statement: str) -> list[_Token]:
    raw = statement.encode()  # DuckDB counts bytes.
    starts = [*duckdb.tokenize(statement), (len(raw), None)]
    found = [
        (raw[start:end].decode().strip(), kind == duckdb.token_type.string_const)
        for (start, kind), (end, _) in pairwise(starts)
        if kind != duckdb.token_type.comment
    ]
    depths = accumulate((text == "(") - (text == ")") for text, _ in found)
    return [_Token(text, is_string, depth) for (text, is_string), depth in zip(found, depths, strict=True)]
