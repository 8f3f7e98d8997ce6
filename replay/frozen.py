"""A view for each frozen table, under its own name and with its own columns.

The names come from the ledger, so any text may be one. A name that is taken gets a number.
"""

import re

import duckdb

from ..schemas.wording import printable
from .names import free_name, literal, quoted

MAX_TABLES = 100
MAX_COLUMNS = 1000
"""What lies beyond these is in `item_rows` only."""

_TAKEN = """
SELECT table_name FROM duckdb_tables() UNION SELECT view_name FROM duckdb_views()
"""
_VIEW = re.compile(r'\bVIEW\s+(?:IF\s+NOT\s+EXISTS\s+)?(?:main\.)?(?:(\w+)|"((?:[^"]|"")+)")', re.IGNORECASE)
_TABLES = f'SELECT "table" FROM item_rows GROUP BY ALL ORDER BY min(seq) LIMIT {MAX_TABLES}'
_COLUMNS = f"""
SELECT name, list(DISTINCT kind) FILTER (kind <> 'NULL')
FROM (
    SELECT *, CASE
        WHEN as_integer(cell) IS NOT NULL THEN if(abs(as_integer(cell)::HUGEINT) > 2 ** 53, 'LONG', 'INTEGER')
        ELSE json_type(cell)
    END AS kind
    FROM (
        SELECT seq, id, unnest(json_keys("values")) AS name, unnest("values" -> '$.*') AS cell,
            generate_subscripts(json_keys("values"), 1) AS place
        FROM item_rows WHERE "table" = ?
    )
)
GROUP BY name HAVING NOT (name = 'id' AND bool_and((cell ->> '$') IS NOT DISTINCT FROM id))
ORDER BY min((seq, place)) LIMIT {MAX_COLUMNS}
"""
# The first whose kinds include all those of a column reads it. Any other column stays JSON.
_READERS = (
    ({"VARCHAR"}, "as_text({})"),
    ({"BOOLEAN"}, "as_boolean({})"),
    ({"INTEGER", "LONG"}, "as_integer({})"),
    ({"INTEGER", "DOUBLE"}, "as_number({})"),
    ({"VARCHAR", "BOOLEAN", "INTEGER", "LONG", "UBIGINT", "DOUBLE"}, "({} ->> '$')"),
)


def define_frozen_tables(db: duckdb.DuckDBPyConnection, *, before: str) -> None:
    """The SQL `before` which this runs may use these views, and keeps the names of its own."""
    tables = [table for (table,) in db.execute(_TABLES).fetchall()]
    if not tables:
        return
    taken = {name.lower() for (name,) in db.execute(_TAKEN).fetchall()}
    taken |= {(plain or spelled.replace('""', '"')).lower() for plain, spelled in _VIEW.findall(before)}
    for table in tables:
        _define(db, table, _identifier(table, taken))


def _define(db: duckdb.DuckDBPyConnection, table: str, view: str) -> None:
    taken, cells = {"id", "seq"}, dict[str, str]()
    comments = {"id": "The row's id.", "seq": "The row.frozen event."}
    for name, kinds in db.execute(_COLUMNS, [table]).fetchall():
        column, pointer = _identifier(name, taken), "/" + name.replace("~", "~0").replace("/", "~1")
        reader = next((reader for read, reader in _READERS if read.issuperset(kinds or ())), "{}")
        cells[column] = reader.format(f'json_extract(item_rows."values", {literal(pointer)})')
        comments[column] = "A column of the frozen table."
    columns = "".join(f"{cell} AS {column}, " for column, cell in cells.items())
    statements = [
        f"CREATE VIEW {view} AS SELECT id, {columns}seq FROM item_rows "
        f'WHERE item_rows."table" = {literal(table)}',
        f"COMMENT ON VIEW {view} IS 'A row of a table that was frozen at registration.'",
        *(f"COMMENT ON COLUMN {view}.{column} IS $${text}$$" for column, text in comments.items()),
    ]
    db.execute(";\n".join(statements))


def _identifier(name: str, taken: set[str]) -> str:
    return quoted(free_name(printable(name) or "unnamed", taken))
