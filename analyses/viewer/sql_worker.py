"""Answers one query of the SQL box, in a process of its own, because DuckDB cannot always be interrupted.

It runs as a script, and so imports nothing of studyledger. Its argument is the database, and it reads the
query from standard input. It prints JSON: either `error`, or `columns`, `types`, `rows` and `is_cut`.
"""

import json
import re
import sys
from typing import Any

import duckdb

_ROWS = 500
_CELLS = 20_000
_LONGEST = 2000
_LOCK_DOWN = """
SET enable_external_access = false;
SET autoinstall_known_extensions = false;
SET autoload_known_extensions = false;
SET python_enable_replacements = false;
SET enable_progress_bar = false;
SET memory_limit = '2GB';
SET max_temp_directory_size = '4GB';
SET lock_configuration = true;
"""
# The others read files or settings, or have effects, such as turning on a log.
_TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "json_each", "json_tree")
_OF_THE_SYSTEM = re.compile(r"(duckdb|pg|pragma|sqlite)_.*|current_setting", re.IGNORECASE)


class _Refused(Exception):
    pass


def _answer(file: str, query: str) -> dict[str, Any]:
    db = duckdb.connect(file, read_only=True, config={"temp_directory": f"{file}.tmp"}).execute(_LOCK_DOWN)
    if [statement.type for statement in db.extract_statements(query)] != [duckdb.StatementType.SELECT]:
        raise _Refused("This box takes one SELECT statement.")
    [(tree,)] = db.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    json.loads(tree, object_hook=_checked)
    result = db.sql(_without_semicolons(query))
    most = max(1, min(_ROWS, _CELLS // len(result.columns)))
    # DuckDB spells each value and cuts it short, so that no large one is fetched.
    cells = (f"#{place}::VARCHAR" for place in range(1, len(result.columns) + 1))
    spelled = (
        f"coalesce(left({cell}, {_LONGEST}) || if(length({cell}) > {_LONGEST}, '…', ''), 'NULL')"
        for cell in cells
    )
    rows = result.limit(most + 1).select(", ".join(spelled)).fetchall()
    types = list(map(str, result.types))
    return {"columns": result.columns, "types": types, "rows": rows[:most], "is_cut": len(rows) > most}


def _checked(node: dict[str, Any]) -> dict[str, Any]:
    """A node of the query's syntax tree."""
    match node:
        case {"error": True}:
            raise _Refused("This box takes one SELECT statement.")
        case {"type": "TABLE_FUNCTION", "function": {"function_name": str(name)}}:
            is_allowed = name.lower() in _TABLE_FUNCTIONS
        case {"type": "BASE_TABLE", "table_name": str(name)} | {"function_name": str(name)}:
            is_allowed = not _OF_THE_SYSTEM.fullmatch(name)
        case _:
            return node
    if not is_allowed:
        raise _Refused(f"This box reads only the ledger's tables, and not {name}.")
    return node


def _without_semicolons(query: str) -> str:
    """A relation cannot be built on a statement with a comment after its semicolon."""
    text = bytearray(query.encode())
    for start, _ in duckdb.tokenize(query):
        if text.startswith(b";", start):
            text[start] = ord(" ")
    return text.decode()


if __name__ == "__main__":
    try:
        print(json.dumps(_answer(sys.argv[1], sys.stdin.buffer.read().decode())))
    except _Refused as refusal:
        print(json.dumps({"error": f"{refusal} For anything else, use `studyledger sql`."}))
    except (duckdb.Error, RecursionError) as error:
        print(json.dumps({"error": str(error)}))
