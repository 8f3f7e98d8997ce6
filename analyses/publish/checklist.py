"""The items of the GUIDE-LLM reporting checklist that a log can answer, and those left to the authors."""

import orjson
from duckdb import DuckDBPyConnection

from ...ledger.models.turns import request_turns
from ...schemas.description import Description
from ...schemas.wording import counted
from ..analysis import Examination
from .document import Document
from .registration import settings_of

_MODELS = """
SELECT requested_model, api, coalesce(string_agg(DISTINCT model, ', ' ORDER BY model), 'no reply'),
    min(time)::DATE::VARCHAR, max(time)::DATE::VARCHAR, count(*), count(*) FILTER (outcome = 'responded'),
    count(*) FILTER (batch)
FROM model_calls GROUP BY ALL ORDER BY min(seq)
"""
_MOST_SYSTEM_PROMPTS = 20
_FOR_THE_AUTHORS = {
    "A.1": "What the model was used for",
    "A.2": "How far the work was automated, and where a person took part",
    "B.4": "Any fine-tuning or other customisation of the model",
    "D.1": "How personal or sensitive data were handled",
    "E.1": "Any human validation of the model's output",
    "G.1": "Funding, and any relation to the model's provider",
}


def checklist(examined: Examination, description: Description, marks: list[str], withheld: bool) -> Document:
    document = Document("GUIDE-LLM checklist")
    for mark in marks:
        document.marked(mark)
    document.text(
        "These are the items of the GUIDE-LLM checklist (llm-checklist.com) that the ledger "
        "answers, in short "
        "paraphrase. Those that only the authors can answer come last."
    )
    models = examined.db.execute(_MODELS).fetchall()
    systems, calls, continued = _read_requests(examined.db)
    proviso = ", apart from those that are withheld" * withheld
    document.heading("B.1 Model, provider, version and dates of access")
    document.table(
        ["Asked for", "API", "Answered", "First call (UTC)", "Last call"], (row[:5] for row in models)
    )
    document.text(None if models else "The ledger holds no model call.")
    document.bullets(f"Calls went to {address}." for address in examined.audit.addresses)
    document.heading("B.2 Mode of access")
    batched = sum(row[7] for row in models)
    document.text(
        f"Through an API, by a program. {counted(batched, 'attempt')} went in a batch." if models else "None."
    )
    document.heading("B.3 Parameters and number of runs")
    document.table(["Model", "Attempts", "Replies"], ((row[0], row[5], row[6]) for row in models))
    document.bullets(map(settings_of, dict.fromkeys(examined.plan.called_models())) if examined.plan else ())
    document.text(
        "The column request of the table model_calls has each request's body, with all its parameters."
    )
    document.heading("B.5 State kept between calls")
    document.text(
        f"Of {counted(calls, 'call')}{proviso}, {continued:,} carried earlier turns of a conversation. "
        "A prompt can also quote an earlier reply: see C.1."
    )
    document.heading("C.1 Exact prompts")
    for name, template in description.prompts.items():
        document.heading(name, level=3)
        document.verbatim(template)
    document.text(f"The table model_calls has every prompt as it was sent{proviso}.")
    document.heading("C.2 System prompts")
    for prompt in systems[:_MOST_SYSTEM_PROMPTS]:
        document.verbatim(prompt)
    if systems[_MOST_SYSTEM_PROMPTS:]:
        document.text("There are more, which the table model_calls has.")
    document.text(None if systems else f"No request has a system prompt{proviso}.")
    document.heading("E.2 Post-processing")
    document.text(description.reading, description.exclusions, examined.audit.summary)
    document.heading("F.1 Code")
    document.text("README.md names the code and its versions, and gives the command that executes it again.")
    document.heading("For the authors to answer")
    for item, question in _FOR_THE_AUTHORS.items():
        document.marked(f"{item} {question}: not answered by the ledger.")
    return document


def _read_requests(db: DuckDBPyConnection) -> tuple[list[str], int, int]:
    """The first few system prompts, the number of calls, and how many of them hold a model's earlier turn."""
    systems, calls, continued = dict[str, None](), 0, 0
    rows = db.execute("SELECT request FROM model_calls WHERE attempt = 1 AND request IS NOT NULL")
    while batch := rows.fetchmany(256):
        for turns in filter(None, (request_turns(orjson.loads(request)) for (request,) in batch)):
            calls += 1
            continued += any(turn.role == "assistant" for turn in turns)
            if len(systems) <= _MOST_SYSTEM_PROMPTS:
                systems |= dict.fromkeys(
                    "\n".join(p.text for p in t.parts) for t in turns if t.role == "system"
                )
    return list(systems), calls, continued
