"""Small declared experiments, and a provider whose replies a test decides."""

import csv

import tomlkit

from studyledger.analyses import analyse
from studyledger.ledger import StandIn, run_study
from studyledger.replay import open_tables
from studyledger.replay.frames import frame
from studyledger.schemas.plan import Sandbox

H1 = {"outcome": "rating", "contrast": {"frame": ["loss", "gain"]}, "direction": "greater"}
FREE = {"input_usd_per_million": 0, "output_usd_per_million": 0}
PLAN = {
    "study": "experiment",
    "items": "items.csv",
    "seed": 1,
    "prompt": "$scenario $frame",
    "factors": {"frame": {"gain": "Saves $saved.", "loss": "Loses some."}},
    "outcomes": {"rating": {"kind": "number", "range": [1, 7]}},
    "hypotheses": {"H1": H1},
}


def items(n):
    return [
        {"id": f"i{i}", "scenario": f"Case {i}.", "saved": 100 + i, "topic": "ab"[i % 3 == 0]}
        for i in range(n)
    ]


def write(folder, rows=4, **values):
    """Write the plan with these values in place of the usual ones, and its items. None leaves a key out."""
    rows = items(rows) if isinstance(rows, int) else rows
    folder.mkdir(exist_ok=True)
    with open(folder / "items.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    plan = {key: value for key, value in (PLAN | values).items() if value is not None}
    (folder / "plan.toml").write_text(tomlkit.dumps(plan), encoding="utf-8")
    return folder / "plan.toml"


def run(folder, rows=4, *, simulated=True, limit=None, **values):
    run_study(folder / "study.jsonl", write(folder, rows, **values), sandbox=simulated, limit=limit)
    return folder / "study.jsonl"


def trials(ledger):
    with open_tables(ledger) as db:
        return frame(db, "FROM trials")


def first_hypothesis(ledger):
    result = analyse(ledger)
    assert result.sound
    return result.hypotheses[0]


def scripted(reply):
    """A provider that answers with `reply(call)`, and the list of the calls that it got."""
    calls = []

    def respond(call):
        calls.append(call)
        return reply(call)

    return StandIn(Sandbox(), respond), calls
