"""What the report says of every ledger, whatever its study: attrition, calls, spend and events."""

import json

import polars as pl
from duckdb import DuckDBPyConnection

from ...replay.frames import frame
from ...schemas.wording import counted, plural
from ..auditor.findings import Audit
from ..results import Figure, Section, Table
from ..transcripts.index import Index
from .charts import FlowBox, flow

_UNITS = "SELECT status, cause, count(*) AS units FROM units GROUP BY ALL ORDER BY ALL"
_IMPORTED = "SELECT type, count(*) AS events FROM events WHERE type LIKE '%.imported' GROUP BY ALL"
_CALLS = """SELECT requested_model AS model, outcome, count(*) AS attempts,
    sum(input_tokens)::BIGINT AS input_tokens, sum(output_tokens)::BIGINT AS output_tokens,
    sum(list_sum([cache_write_tokens, cache_read_tokens]))::BIGINT AS cache_tokens,
    round(sum(cost_usd), 6) AS cost_usd, round(median(latency_ms))::BIGINT AS median_ms
FROM model_calls GROUP BY ALL ORDER BY model, attempts DESC, outcome"""
_SPEND = "SELECT count(*), coalesce(sum(cost_usd), 0), count(*) - count(cost_usd) FROM model_calls"
_EVENTS = """SELECT type, count(*) AS events, min(seq) AS first_seq, max(seq) AS last_seq
FROM events GROUP BY type ORDER BY first_seq"""


def attrition_table(audit: Audit) -> Table:
    rows = {
        "stage": [stage.label for stage in audit.attrition],
        "n": [stage.count for stage in audit.attrition],
    }
    sql = _IMPORTED if audit.imported else _UNITS
    return Table("attrition", f"Attrition, in {plural(audit.unit)}", pl.DataFrame(rows), sql, computed=True)


def attrition_figure(audit: Audit) -> Figure:
    first, *between, last = audit.attrition

    def step(count: int, label: str) -> str:
        return f"{counted(count, audit.unit)} {label}"

    # An import has a stage between the two, and a run has losses.
    stages = [FlowBox(step(stage.count, stage.label)) for stage in between] if audit.imported else []
    losses = [] if audit.imported else [(stage.label, stage.count) for stage in between]
    drawing = flow(
        [FlowBox(step(first.count, first.label)), *stages, FlowBox(step(last.count, last.label), losses)]
    )
    return Figure("attrition", "Attrition", "From the plan to the analysis, as the audit counts it.", drawing)


def usage(db: DuckDBPyConnection, audit: Audit, index: Index) -> Section:
    ((attempts, usd, unpriced),) = db.execute(_SPEND).fetchall()
    events = Table("events", "Events by type", frame(db, _EVENTS), _EVENTS, long=bool(audit.study))
    if not attempts:
        return Section("Calls and spend", ["The ledger holds no model call."], [events])
    text = f"The ledger holds {counted(attempts, 'attempt')} at a model call, retries included. "
    if unpriced == attempts:
        text += "Their cost is not known."
    else:
        text += f"At the logged prices they cost ${usd:,.4f}"
        text += f", not counting {counted(unpriced, 'attempt')} of unknown cost." if unpriced else "."
    if audit.simulated:
        text += " Calls to the sandbox are not billed."
    if blocked := [unit.blocked for unit in index.units.values() if unit.blocked and unit.status]:
        text += (
            f" The table counts attempts, where the disclosure counts {plural(audit.unit)}: "
            f"{counted(sum(blocked), 'blocked attempt')} fell in {counted(len(blocked), audit.unit)}."
        )
    return Section(
        "Calls and spend", [text], [Table("calls", "Model calls", frame(db, _CALLS), _CALLS), events]
    )


def period(db: DuckDBPyConnection) -> str:
    """When the first and the last event were logged."""
    query = "SELECT left(arg_min(time, seq)::VARCHAR, 16), left(arg_max(time, seq)::VARCHAR, 16) FROM events"
    ((first, last),) = db.execute(query).fetchall()
    return f"{first} UTC" if first == last else f"{first} to {last} UTC"


def registered_plan(db: DuckDBPyConnection) -> str:
    plans = db.execute("SELECT plan FROM registration WHERE plan IS NOT NULL").fetchall()
    return json.dumps(json.loads(plans[0][0]), indent=2, ensure_ascii=False) if plans else ""
