# pyright: reportUnknownMemberType=false
"""Contrasts of cell means, and slopes, over any table."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
import polars as pl

from ...schemas.errors import InputError
from ...schemas.wording import listed
from .arrays import Floats
from .clustered import CellContrast, Effect, coefficient, welch

MAX_CELLS = 100_000
MAX_DESIGN_ENTRIES = 50_000_000


def contrast(
    table: Any,
    outcome: str,
    compare: Mapping[str, Sequence[Any]],
    *,
    cluster: str | None,
    over: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
) -> Effect:
    """A difference of cell means, as in `contrast(table, "y", {"arm": ["b", "a"]}, cluster="item")`.

    `table` is a DuckDB relation, a polars frame, or anything else that makes one. Rows whose outcome is
    missing are left out. `compare` gives a column's two levels, first minus second; two columns give
    their interaction, and none gives the mean. The levels of each column in `over` get equal weight.
    `where` keeps the rows with the given values.

    Rows with the same value of `cluster`, such as the repeats of an item, may be correlated: the errors
    are CR2 with Satterthwaite degrees of freedom. With None all rows are independent: they are Welch's.
    """
    rows, cells = weighted_cells(table, outcome, compare, cluster=cluster, over=over, where=where)
    value = pl.col("value")
    summary = rows.group_by("cell").agg(
        count=pl.len().cast(pl.Float64),
        mean=value.mean(),
        variance=value.var(),
        clusters=pl.col("cluster").n_unique(),
    )
    cells = cells.join(summary, on="cell", how="left").sort("cell")
    if cells.is_empty():
        return Effect(reason="there are no rows")
    if empty := cells.filter(pl.col("count").is_null())["label"].to_list():
        return Effect(reason=f"{outcome} has no value{empty[0]}")
    count, means, variances, weights = cells.select("count", "mean", "variance", "weight").to_numpy().T
    if thin := cells.filter(pl.col("clusters") < 2)["label"].to_list():
        only = f"values from only one {cluster}" if cluster else "only one value"
        return Effect(estimate=float(weights @ means), reason=f"{outcome} has {only}{thin[0]}")
    if cluster is None:
        return welch(count, means, variances, weights, alpha)
    pairs = rows.group_by("cluster", "cell").agg(pl.len().cast(pl.Float64), value.mean())
    clusters, cell, sizes, values = (column.to_numpy() for column in pairs.sort("cluster", "cell"))
    return CellContrast(clusters, cell, sizes, weights).test(values, alpha)


def weighted_cells(
    table: Any,
    outcome: str,
    compare: Mapping[str, Sequence[Any]],
    *,
    cluster: str | None,
    over: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that a contrast uses (cell, cluster, value), and its cells (cell, weight, label)."""
    where = where or {}
    frame = _with_columns(table, [outcome, *compare, *over, *where, *([cluster] if cluster else [])])
    for name, pair in compare.items():
        if isinstance(pair, str) or len(pair) != 2 or pair[0] == pair[1]:
            raise InputError(f"Compare two different levels of {name}, as in {{{name!r}: ['new', 'old']}}.")
    for name, kept in (*((name, [level]) for name, level in where.items()), *compare.items()):
        frame = frame.filter(pl.Series([level in kept for level in frame[name].to_list()], dtype=pl.Boolean))
    averaged = {
        name: frame[name].unique(maintain_order=True).to_list()
        for name in over
        if name not in compare and name not in where
    }
    levels = {**compare, **averaged}
    if prod(map(len, levels.values())) > MAX_CELLS:
        raise InputError(f"The columns {listed(list(levels))} make more than {MAX_CELLS:,} cells.")
    places = {cell: place for place, cell in enumerate(product(*levels.values()))}
    share = 1 / max(1, prod(map(len, averaged.values())))
    signs = [
        prod(1 if c == pair[0] else -1 for c, pair in zip(cell, compare.values(), strict=False))
        for cell in places
    ]
    labels = [" and ".join(f"{n} = {c}" for n, c in zip(levels, cell, strict=True)) for cell in places]
    cells = pl.DataFrame(
        [
            list(places.values()),
            [sign * share for sign in signs],
            [label and f" where {label}" for label in labels],
        ],
        schema={"cell": pl.Int64, "weight": pl.Float64, "label": pl.String},
        orient="col",
    )
    keys = zip(*(frame[name].to_list() for name in levels), strict=True) if levels else [()] * frame.height
    rows = pl.DataFrame(
        {
            "cell": pl.Series([places[key] for key in keys], dtype=pl.Int64),
            "cluster": _codes(frame[cluster]) if cluster else np.arange(frame.height),
            "value": _numbers(frame[outcome]),
        }
    )
    return rows.drop_nulls("value"), cells


def slope(
    table: Any,
    outcome: str,
    term: str,
    *,
    cluster: str,
    controls: Sequence[str] = (),
    fixed: Sequence[str] = (),
    alpha: float = 0.05,
) -> Effect:
    """The coefficient of a numeric column in a regression, with CR2 errors and Satterthwaite's df.

    `controls` are further numeric columns, and each column in `fixed` gets an effect for each level.
    Rows that lack a number are left out.
    """
    numeric = [outcome, term, *controls]
    frame = _with_columns(table, [*numeric, *fixed, cluster])
    numbers = np.column_stack([_numbers(frame[name]).to_numpy() for name in numeric])
    complete = np.flatnonzero(~np.isnan(numbers).any(axis=1))
    frame, numbers = frame[complete], numbers[complete]
    if frame[cluster].n_unique() < 2:
        return Effect(reason=f"there are fewer than two values of {cluster}")
    clusters = _codes(frame[cluster]).to_numpy()
    effects = [_codes(frame[name]).to_numpy() for name in fixed if name != cluster]
    if frame.height * sum(int(codes.max()) + 1 for codes in effects) > MAX_DESIGN_ENTRIES:
        raise InputError(f"The fixed effects of {listed(fixed)} have too many levels for so many rows.")
    columns = np.column_stack([numbers, *(codes[:, None] == np.unique(codes) for codes in effects)])
    # The clusters' own effects are taken out by centring, which changes neither CR2 nor its df.
    groups = clusters if cluster in fixed else np.zeros_like(clusters)
    centred: Floats = np.column_stack(
        [column - (np.bincount(groups, column) / np.bincount(groups))[groups] for column in columns.T]
    )
    varies = np.abs(centred).max(axis=0) > 1e-12 * np.abs(columns).max(axis=0)
    centred *= varies
    others = centred[:, 2:] / np.where(varies, np.abs(centred).max(axis=0), 1)[2:]
    with_constant = np.column_stack([others, np.full(frame.height, float(cluster not in fixed))])
    return coefficient(centred[:, 0], centred[:, 1], with_constant, clusters, alpha)


def _with_columns(table: Any, names: Sequence[str]) -> pl.DataFrame:
    frame = table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)
    if absent := [name for name in names if name not in frame.columns]:
        raise InputError(f"The table has no column {absent[0]!r}. It has {listed(frame.columns)}.")
    return frame


def _numbers(column: pl.Series) -> pl.Series:
    if not (column.dtype.is_numeric() or isinstance(column.dtype, pl.Boolean | pl.Null)):
        raise InputError(f"The column {column.name!r} holds {column.dtype}, and must hold numbers.")
    numbers = column.cast(pl.Float64).fill_nan(None)
    if numbers.is_infinite().any():
        raise InputError(f"The column {column.name!r} holds an infinite number.")
    return numbers


def _codes(column: pl.Series) -> pl.Series:
    if column.has_nulls():
        raise InputError(f"The column {column.name!r} groups the rows, but some rows have no value in it.")
    return column.rank("dense").cast(pl.Int64) - 1
