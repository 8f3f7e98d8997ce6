"""Comparing what a stored ledger gives now with what it gave when it was written."""

import json
from hashlib import sha256

import pytest


def stored(ledger, part):
    return json.loads(ledger.with_suffix(".results.json").read_bytes())[part]


def leaves(value, path=""):
    if isinstance(value, dict | list | tuple) and value:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}/{name}")
    else:
        yield path, [] if value == () else value


def assert_keeps(found, wanted):
    """A later version may add fields. The stored results hold no prose, so it may reword too."""
    found = dict(leaves(found))
    for path, value in leaves(wanted):
        assert found[path] == (pytest.approx(value, abs=1e-7) if isinstance(value, float) else value), path


def digest(db, table, columns):
    fields = ", ".join(f'"{column}"' for column in columns)
    texts = db.execute(f"SELECT json_array({fields})::TEXT FROM {table}").fetchall()
    rows = sorted(repr(json.loads(text, parse_float=lambda x: round(float(x), 9) + 0.0)) for (text,) in texts)
    return {"columns": columns, "rows": len(rows), "sha256": sha256(json.dumps(rows).encode()).hexdigest()}
