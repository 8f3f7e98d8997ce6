"""Observation files out and in, and the tables that runs and imports fill."""

import csv
import json
from hashlib import sha256
from statistics import fmean, stdev

import jsonschema
import pytest
from support import cli, events
from support.review_support import outcomes, plan, save, scores
from support.runs import rewrite

from studyledger.analyses import audit
from studyledger.ledger import Ledger
from studyledger.ledger.runner.runs import run_study
from studyledger.ledger.studies.peer_review.importing import import_observations
from studyledger.replay import open_tables
from studyledger.replay.peer_review.exporting import export_observations
from studyledger.schemas import CheckFailed, InputError

ROW = {"reviewer": "Zoë", "paper": "007", "dose": 20, "scores": scores(6, 5, 7, 4)}
ROW["context"] = [{"scores": scores(1, 2, 3, 4)}, {"scores": scores(5, 2, 7, 8)}]
HEADER = "reviewer,paper,dose,novelty,rigour,clarity,significance," + ",".join(
    f"context_{slot}_{name}" for slot in (1, 2) for name in scores(0)
)
FLAT = f"{HEADER}\nZoë,007,20,6,5,7,4,1,2,3,4,5,2,7,8\n"
VIEWS = ("licences", "reviews", "review_scores", "context_reviews", "ratings", "conflicts")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ledger = tmp_path_factory.mktemp("run") / "run.jsonl"
    sandbox = {"thin_rate": 0.5, "conflict_rate": 0.2, "invalid_rate": 0.1}
    run_study(
        ledger, plan(seed=2, reviewers=["a", "b"], licences_per_session=10, sandbox=sandbox), sandbox=True
    )
    return ledger


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "imported.jsonl"


@pytest.fixture
def bring(tmp_path, ledger):
    """Import rows as JSON lines, or text as a CSV, or a file."""
    plan_file = save(plan(), tmp_path / "plan.toml")

    def bring(content, into=ledger):
        if isinstance(content, str):
            (file := tmp_path / "given.csv").write_bytes(content.encode())
        elif isinstance(content, list):
            (file := tmp_path / "given.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in content))
        else:
            file = content
        return import_observations(into, file, plan_file)

    return bring


def query(ledger, sql):
    return open_tables(ledger, rebuild=True).execute(sql).fetchall()


def test_the_tables_of_a_run_hold_what_the_platform_sent_and_received(run):
    db = open_tables(run, rebuild=True)
    replies = {event["key"]: event["data"] for event in events(run, "http.responded")}
    requests = {event["key"]: event["data"]["request"] for event in events(run, "http.requested")}
    licences = db.execute(
        "SELECT concat_ws('/', reviewer, session, position), status, dose, context_size, author_known"
        " FROM licences"
    ).fetchall()
    assert {slot: status for slot, status, *_ in licences} == outcomes(run)
    assert any(size is not None and size < dose for _, _, dose, size, _ in licences)
    for slot, status, dose, size, author_known in licences:
        context = replies[f"licence/{slot}/1"]["response"].get("review_context")
        assert dose == requests[f"licence/{slot}/1"]["context_size"]
        assert (size, author_known) == ((None, False) if context is None else (len(context), True))
        if status != "submitted":
            continue
        sent, where = requests[f"submission/{slot}/1"], f"WHERE review_id = 'review/{slot}'"
        rows = db.execute(
            f"SELECT dimension, score, context_n, context_mean, context_sd FROM review_scores {where}"
        )
        found = {dimension: values for dimension, *values in rows.fetchall()}
        for dimension, score in sent["scores"].items():
            shown = [review["scores"][dimension] for review in context]
            expected = [score, size, fmean(shown) if shown else None, stdev(shown) if size > 1 else None]
            assert found[dimension] == pytest.approx(expected)
        rated = db.execute(f"SELECT correctness, thoroughness FROM ratings {where} ORDER BY slot").fetchall()
        assert rated == [(rating["correctness"], rating["thoroughness"]) for rating in sent["ratings"]]
        ranks = db.execute(f"SELECT rank FROM context_reviews {where} AND dimension = 'rigour' ORDER BY slot")
        assert ranks.fetchall() == [(review["rank"],) for review in context]
    statuses = [reply["status"] for reply in replies.values()]
    assert db.execute("SELECT count(*) FROM conflicts").fetchone() == (statuses.count(409),) != (0,)


def test_empty_singleton_and_unanimous_contexts_are_told_apart(ledger, bring):
    contexts = [[], [scores(3)], [scores(7)] * 19, [scores(2), scores(4) | {"rigour": None}]]
    bring([ROW | {"context": [{"scores": each} for each in context]} for context in contexts])
    assert query(
        ledger,
        "SELECT context_n, context_mean, context_sd FROM review_scores"
        " WHERE dimension = 'rigour' ORDER BY seq",
    ) == [(0, None, None), (1, 3, None), (19, 7, 0), (1, 2, None)]


def test_malformed_events_break_no_view_and_no_score_is_rounded(ledger, bring):
    bring([ROW])
    huge = [{"scores": scores(2**63 - 1)}, {"scores": scores(2**31 - 1)}] * 3
    with Ledger(ledger) as log:
        for type in ("review.imported", "licence.requested", "licence.granted", "platform.conflict"):
            log.append(type, {})
            log.append(type, {"dose": "x", "scores": scores(7.5), "context": 3, "authors": {}}, "licence/x")
            log.append(type, {"scores": [], "context": [1, None, {"scores": scores(7.5)}, *huge]})
    db = open_tables(ledger, rebuild=True)
    assert all(db.execute(f"FROM {view}").fetchall() for view in VIEWS if view != "ratings")
    assert db.execute("SELECT count(score) FROM review_scores").fetchone() == (4,)
    with pytest.raises(CheckFailed, match="line 4"):
        export_observations(ledger, ledger.with_name("out.jsonl"))


@pytest.mark.parametrize("name", ["observations.jsonl", "observations.csv"])
def test_an_export_imports_to_the_same_tables_and_stays_simulated(run, tmp_path, ledger, bring, name):
    exported = export_observations(run, tmp_path / name)
    imported = bring(tmp_path / name)
    assert (imported.added, imported.simulated, imported.warnings) == (exported.reviews, True, ())
    for view in ("review_scores", "context_reviews", "ratings"):
        sql = f"SELECT r.paper, r.session, r.position, r.text, v.* EXCLUDE (review_id, seq) FROM {view} v"
        sql += " JOIN reviews r USING (review_id) ORDER BY ALL"
        assert query(ledger, sql) == query(run, sql) != []
    result = audit(ledger)
    assert (result.ok, result.simulated, result.imported, result.realized) == (
        True,
        True,
        True,
        exported.reviews,
    )


def test_the_commands_export_with_a_schema_and_import_a_file_once(run, tmp_path, ledger):
    file, plan_file = tmp_path / "it's [a] *é.jsonl", save(plan(), tmp_path / "plan.toml")
    assert "Simulated" in cli("export", run, file).stdout
    schema = json.loads(file.with_suffix(".schema.json").read_text())
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    for row in [*rows, ROW]:
        jsonschema.validate(row, schema)
    for wrong in ({"dose": 7}, {"scores": scores(11)}, {"scores": scores(6.5)}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(ROW | wrong, schema)
    assert all(row["coin"] == (None if row["position"] == 1 else row["dose"]) for row in rows)
    assert f"{len(rows)} imported" in cli("import", ledger, file, "--plan", plan_file).stdout
    before = ledger.read_bytes()
    export_observations(run, flat := file.with_suffix(".csv"))
    assert [import_observations(ledger, again, plan_file).added for again in (file, flat)] == [0, 0]
    assert ledger.read_bytes() == before


def test_each_coin_of_an_export_follows_from_its_own_line_and_a_changed_one_is_named(run, tmp_path, bring):
    export_observations(run, file := tmp_path / "out.jsonl")
    rows = [row for line in file.read_text().splitlines() if (row := json.loads(line))["coin"]]
    for row in rows:
        key = "{seed}/dose/{reviewer}/{session}/{position}".format(**row)
        low, high = (sha256(f"{key}/{side}".encode()).digest() for side in (0, 1))
        assert row["coin"] == (5 if low < high else 20)
    other = 25 - rows[1]["coin"]
    warnings = bring([rows[0], rows[1] | {"coin": other, "dose": other}]).warnings
    assert "The coin is not the one that the row's seed gives: line 2." in warnings


def test_the_export_of_an_unfinished_run_does_not_give_away_the_coins_to_come(run, tmp_path, ledger):
    rewrite(ledger, events(run)[: events(run, "study.finished")[0]["seq"] - 1])
    export_observations(ledger, file := tmp_path / "out.jsonl")
    assert {json.loads(line)["seed"] for line in file.read_text().splitlines()} == {None}


def test_a_refused_export_changes_no_file(run):
    run.with_name("taken.schema.json").write_text("{}")
    before = {file: file.read_bytes() for file in run.parent.iterdir()}
    for name, cause in [(run.name, "exists already"), ("taken.csv", "exists already"), ("a.tsv", "commas")]:
        with pytest.raises(InputError, match=cause):
            export_observations(run, run.with_name(name))
    assert {file: file.read_bytes() for file in run.parent.iterdir()} == before


def test_a_ledger_of_another_kind_has_nothing_to_export(tmp_path, ledger):
    Ledger(ledger).close()
    with pytest.raises(InputError, match="holds no submitted reviews"):
        export_observations(ledger, tmp_path / "out.csv")


def test_an_export_counts_the_reviews_that_the_tables_count(run, tmp_path, ledger):
    last = events(run, "review.submitted")[-1]["seq"]
    rewrite(ledger, events(run)[:last])
    [(counted,)] = query(ledger, "SELECT count(*) FROM reviews")
    assert export_observations(ledger, tmp_path / "out.csv").reviews == counted
    assert counted < len(events(ledger, "review.submitted"))


def test_a_sandbox_reply_that_was_turned_away_leaves_an_export_real(tmp_path, ledger, bring):
    bring([ROW])
    with Ledger(ledger) as writer:
        writer.append("model.failed", {"simulated": True})
    assert not export_observations(ledger, tmp_path / "out.csv").simulated


@pytest.mark.parametrize("text", ["=1+1", "'-x", "''@x", "'tis", "\ufeff=x"])
def test_text_comes_back_from_a_csv_as_it_was(tmp_path, ledger, bring, text):
    bring([ROW | {"text": text}])
    export_observations(ledger, file := tmp_path / "out.csv")
    bring(file, into=tmp_path / "again.jsonl")
    assert query(tmp_path / "again.jsonl", "SELECT text FROM reviews") == [(text,)]


def test_text_is_no_formula_in_a_csv_and_comes_back_as_it_was(tmp_path, ledger, bring):
    row = ROW | {"reviewer": "@bot", "paper": "-1e5", "text": '=SUM(1;2)\n"two" lines', "platform_id": "NA"}
    bring([row])
    export_observations(ledger, file := tmp_path / "out.csv")
    with file.open(newline="") as text:
        assert not any(cell.startswith(("=", "@", "-")) for line in csv.reader(text) for cell in line)
    bring(file, into=(second := tmp_path / "second.jsonl"))
    first, again = (events(each)[-1]["data"] for each in (ledger, second))
    assert first.pop("_salt") != again.pop("_salt") and first == again


def test_identical_rows_of_one_file_are_all_kept_with_a_warning(ledger, bring):
    first = bring([ROW, ROW])
    assert first.added == 2 and "line 2" in first.warnings[0]
    assert (bring([ROW, ROW]).added, bring([ROW, ROW | {"paper": "new"}, ROW]).added) == (0, 1)
    assert query(ledger, "SELECT count(DISTINCT review_id) FROM reviews") == [(3,)]


@pytest.mark.parametrize(
    "text",
    [
        FLAT,
        "\ufeff" + FLAT.replace("\n", "\r\n"),
        "Reviews of August;;\n\n" + FLAT.replace(",", ";").replace(";6;", ";6,0;") + ";;;\n",
        FLAT.replace(HEADER, HEADER.upper().replace("_", " ")).replace(",7,", ",7.0,"),
        FLAT.replace(",20,", ",2.000000e+01,"),
        FLAT.replace(HEADER, HEADER + "".join(f",context.3.scores.{name}" for name in scores(0))).strip()
        + ",NA" * 4,
    ],
)
def test_a_flat_file_as_spreadsheets_save_it_is_the_same_review(bring, text):
    bring([ROW])
    again = bring(text)
    assert (again.added, again.already_there, again.warnings) == (0, 1, ())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([ROW, ROW | {"dose": 7}], "line 2: dose is 7"),
        ([ROW, ROW | {"coin": 5}], "line 2: coin: coin is 5 but dose is 20"),
        ([ROW, ROW | {"scores": scores(7.5)}], "line 2: scores.novelty is 7.5"),
        ([ROW, ROW | {"scores": scores(True)}], "line 2: scores.novelty is True"),
        ([ROW, ROW | {"context": [{"scores": scores(11)}]}], "line 2: context[0].scores.novelty is 11"),
        (
            [ROW, ROW | {"context": [{"scores": {"rigor": 3}}]}],
            "line 2: context[0].scores.rigor is not one of",
        ),
        ([ROW, ROW | {"context": [{"scores": {}}]}], "line 2: context[0].scores: a shown review needs"),
        ([ROW, {"reviewer": "a"}], "line 2: context is missing"),
        ([ROW, [ROW]], "line 2: the line must be a JSON object"),
        ([ROW, ROW | {"text": "\ud800"}], "line 2"),
        ([ROW, ROW | {"simulated": True}], "line 2: simulated is true"),
        ([], "holds no reviews"),
        (HEADER, "holds no reviews"),
        (FLAT + "a,p,5,6,5,7,4,,,,,5,2.5,7,8", "line 3: context_2_rigour is '2.5'"),
        (FLAT + "a,p,5,6,,7,4,1,2,3,4,5,2,7,8", "line 3: rigour is missing"),
        (FLAT.replace("context_2_rigour", "context_2_rigor"), "no column context_2_rigour"),
        (FLAT.replace("context_", "shown_"), "no column context_1_novelty"),
    ],
)
def test_a_bad_row_is_named_by_line_and_field_and_nothing_is_imported(ledger, bring, content, message):
    with pytest.raises(InputError) as refusal:
        bring(content)
    assert message in str(refusal.value)
    assert not ledger.exists()


def test_fields_that_are_left_out_and_names_that_nearly_agree_are_reported(bring):
    unused, alike = bring([ROW | {"when": "today"}, ROW | {"reviewer": "zoë", "paper": 17}]).warnings
    assert "when" in unused and "'Zoë' and 'zoë'" in alike


def test_a_context_that_is_cut_short_or_larger_than_its_dose_is_reported(bring):
    [cut] = bring(FLAT.removesuffix(",7,8\n")).warnings
    assert "no score on some dimension" in cut and "line 2" in cut
    [larger] = bring([ROW | {"paper": "other", "dose": 5, "context": ROW["context"] * 3}]).warnings
    assert "More reviews were shown" in larger


def test_imports_mix_neither_with_a_run_nor_real_with_simulated(run, bring):
    before = run.read_bytes()
    with pytest.raises(InputError, match="holds a run"):
        bring([ROW], into=run)
    assert run.read_bytes() == before
    bring([ROW])
    with pytest.raises(InputError, match="simulated and real"):
        bring([ROW | {"paper": "other", "simulated": True}])
