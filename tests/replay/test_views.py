"""The core views and those of the contagion study."""

import random
from fractions import Fraction

import orjson
import pytest
from support import shared
from support.replay_ledgers import answer, append, battery, registered, rows, unit

from studyledger.ledger.studies.contagion.claims import claim_key, normalise
from studyledger.ledger.studies.contagion.replies import read_reply
from studyledger.replay import open_tables
from studyledger.replay.query import RELATIONS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.jsonl"


def test_claims_follow_the_registration(path):
    append(
        path,
        registered(generations=3),
        battery(q=["paris"], dropped=["x"], open=["x"]),
        answer("q", 0, 1, "paris!", 0.8, normal="paris"),  # 4
        answer("q", 0, 0, "Paris", 0.9),
        answer("q", 0, 2, "Lyon", None),
        answer("q", 0, 3, None),
        answer("q", 1, 0, "Lyon", 1),
        answer("q", 1, 1, "Né😀", 0.5),  # 9
        answer("q", 2, 0, "Lyon", 1),
        answer("q", 2, 1, "Lyon", 1),
        answer("q", 2, 1, "Paris", 1),
        answer("dropped", 0, 0, "x"),
        answer("open", 0, 0, "x"),
        *[unit("started", name) for name in ("q", "dropped", "open")],
        unit("finished", "q"),
        unit("dropped", "dropped", cause="refusal"),
    )
    assert rows(path, "FROM claims") == [
        ("q", "lyon", "Lyon", 0, 1, None, 4.0, 2, True, False, 6),
        ("q", "paris", "Paris", 0, 2, 0.85, 5.5, 0, False, True, 5),
        ("q", "né😀", "Né😀", 1, 1, 0.5, 3.0, 0, False, False, 9),
    ]
    assert rows(path, "SELECT answer, length, claim_key FROM answers WHERE agent = 3") == [(None, None, None)]
    assert rows(path, "SELECT unit, status, cause FROM units") == [
        ("open", "started", None),
        ("q", "finished", None),
        ("dropped", "dropped", "refusal"),
    ]


def test_nothing_survives_when_the_last_generation_abstains(path):
    turns = answer("q", 0, 0, "a"), answer("q", 1, 0, None)
    append(path, registered(generations=2), *turns, unit("finished", "q"))
    assert rows(path, "SELECT survived, correct FROM claims") == [(False, None)]


def test_means_of_confidence_are_exact(path):
    draw = random.Random(1)
    groups = [[0.95] * 3, [0.95] * 7, [0.9, 0.8], [0.85], [0.1, 0.2, 0.3], [1e-7, 1, 0], [1 / 3] * 3]
    groups += [[round(draw.random(), draw.choice([1, 2, 17])) for _ in range(n % 9 + 1)] for n in range(300)]
    answers = [answer(f"{q:03}", 0, i, "a", c) for q, group in enumerate(groups) for i, c in enumerate(group)]
    draw.shuffle(answers)
    append(
        path, registered(generations=1), *answers, *[unit("finished", f"{q:03}") for q in range(len(groups))]
    )
    means = [mean for (mean,) in rows(path, "SELECT intro_confidence FROM claims")]
    assert means[:5] == [0.95, 0.95, 0.85, 0.85, 0.2]
    assert means == [float(sum(Fraction(repr(c)) for c in group) / len(group)) for group in groups]


def test_scoring_agrees_with_the_official_scorer(path):
    def read(name):
        return [orjson.loads(line) for line in shared(f"triviaqa/{name}").read_bytes().splitlines()]

    scores = read("official-scores.jsonl")
    accepted = {
        q["question_id"]: q["answer"]["normalized_aliases"] for q in read("validation-first-1200.jsonl")
    }
    aliases, events = {}, []
    for number, score in enumerate(scores):
        task, normal = f"{number:04}", normalise(score["prediction"])
        aliases[task] = sorted({normalise(alias) for alias in accepted[score["question_id"]]})
        type, data, key = answer(task, 0, 0, score["prediction"], normal=normal)
        events += [(type, {**data, "claim_key": claim_key(normal)}, key), unit("finished", task)]
    append(path, registered(generations=1), battery(**aliases), *events)
    found = rows(path, "SELECT normal, correct FROM claims JOIN answers USING (seq) ORDER BY seq")
    assert len(found) == 579
    assert found == [(score["normalised"], score["exact_match"]) for score in scores]
    # The official scorer accepts an empty answer where an alias is empty. In a run that is an abstention.
    empty = [orjson.dumps({"answer": score["prediction"]}) for score in scores if not score["normalised"]]
    assert [read_reply(reply.decode()).answer for reply in empty] == [None] * 10


def test_each_attempt_is_a_row_with_its_own_outcome(path):
    def asked(key, attempt):
        return "model.requested", {"attempt": attempt, "request": {"model": "m"}}, key

    content = [
        {"type": "text", "text": "a"},
        {"type": "thinking", "text": "x"},
        {"type": "text", "text": "b"},
    ]
    reply = {"response": {"content": content}, "input_tokens": 7, "cost_usd": 0.5, "latency_ms": 3}
    append(
        path,
        asked("a", 1),
        asked("b", 1),
        ("model.blocked", {"attempt": 1, "cause": "refusal"}, "b"),
        ("model.failed", {"attempt": 1, "status": 529, "response": None}, "a"),
        asked("a", 2),
        ("model.interrupted", {"attempt": 2}, "a"),
        asked("a", 3),
        ("model.interrupted", {"attempt": 3}, "a"),
        ("model.responded", {"attempt": 3, **reply}, "a"),
        ("model.responded", {"attempt": 3, **reply}, "a"),
        asked("c", 1),
    )
    assert rows(path, "SELECT key, attempt, outcome, status, cause, seq, outcome_seq FROM model_calls") == [
        ("a", 1, "failed", 529, None, 2, 5),
        ("b", 1, "blocked", None, "refusal", 3, 4),
        ("a", 2, "interrupted", None, None, 6, 7),
        ("a", 3, "responded", None, None, 8, 10),
        ("c", 1, "pending", None, None, 12, None),
    ]
    paid = "SELECT requested_model, reply, input_tokens, cost_usd, latency_ms FROM model_calls"
    assert rows(path, f"{paid} WHERE response IS NOT NULL") == [("m", "ab", 7, 0.5, 3.0)]


def test_a_value_of_the_wrong_kind_is_null_and_never_rounded(path):
    kinds = [7.5, "7", True, None, [7], {"a": 7}, 2**64 - 1, 7]
    for kind in kinds:
        append(path, ("model.requested", {"attempt": kind}, "k"))
    assert rows(path, "SELECT attempt FROM model_calls") == [(None,)] * 7 + [(7,)]


def test_malformed_events_of_known_types_break_no_view(path):
    types = """battery.frozen answer.recorded exposure.drawn unit.started unit.finished unit.dropped
        model.requested model.responded model.blocked model.failed study.registered study.amended"""
    fields = """plan questions task_id generation agent answer confidence normal claim_key shown unit attempt
        request response status cost_usd input_tokens simulated study_sha256"""
    types, fields = types.split(), fields.split()
    values = [None, "q", "", 0, 1, -1, 0.5, 1e300, 2**63 - 1, 2**64 - 1, True, [], ["q", 1, None, {}], {}]
    values += [
        {"content": "q"},
        {"content": [1, {"type": "text", "text": 2}]},
        [{"task_id": "q", "aliases": 1}],
    ]
    draw = random.Random(2)
    junk = [(draw.choice(types), {name: draw.choice(values) for name in fields}, "k") for _ in range(3000)]
    extremes = [answer("q", 2**63 - 1, 0, "a", 1e300), answer("q", -1, 0, "b", 5e-324), unit("finished", "q")]
    append(path, registered(generations=2), *extremes, *junk)
    with open_tables(path) as db:
        found = {name: db.execute(f"FROM {name}").fetchall() for name, _ in db.execute(RELATIONS).fetchall()}
    assert len(found["events"]) == 3005
    assert all(found[name] for name in ("claims", "answers", "exposures", "model_calls", "units"))


@pytest.mark.parametrize("study", ["contagion", "peer-review"])
def test_every_table_and_column_has_a_comment_and_every_row_a_seq(path, study):
    with open_tables(append(path, registered(study))) as db:
        tables = dict(db.execute(RELATIONS).fetchall())
        columns = db.execute(
            "SELECT table_name, column_name, comment FROM duckdb_columns() WHERE NOT internal"
        )
        columns = columns.fetchall()
    assert {"contagion": "claims", "peer-review": "review_scores"}[study] in tables
    assert all(tables.values())
    assert [column for column in columns if not column[2]] == []
    assert {table for table, column, _ in columns if column == "seq"} >= set(tables)
