"""What `init experiment` writes, and the mistakes that are refused before registration."""

import re
import tomllib

import pytest
from support import ROOT, events
from support.experiments import H1, PLAN, first_hypothesis, items, run, trials, write

from studyledger.ledger import run_study
from studyledger.ledger.studies.experiment.description import describe
from studyledger.ledger.studies.experiment.starting import init_experiment
from studyledger.ledger.study.plans import read_plan
from studyledger.schemas import InputError

FRAME = PLAN["factors"]["frame"]
OPTIONS = {"prompt": "$scenario $frame $options", "options": {"safe": "Stay.", "risky": "Go."}}
JUDGE = {"kind": "judge", "range": [1, 5], "model": {"name": "judge"}}


def outcome(**values):
    return {"outcomes": {"rating": values}}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"prompt": "$senario $frame"}, "no name '$senario'. Did you mean '$scenario'?"),
        ({"factors": {"frame": FRAME | {"loss": "$lost"}}}, "factors.frame.loss: there is no name '$lost'"),
        ({"prompt": "$scenario"}, "frame changes nothing"),
        ({"factors": {"frame": {"gain": "$id", "loss": "${id}"}}}, "changes nothing between gain and loss"),
        ({"models": {"a": {"name": "m"}, "b": {"name": "m"}}}, "a and b are the same"),
        ({"models": {"a": {"name": "m"}}, "model": {"name": "n"}}, "either [model] or"),
        ({"hypotheses": {"H1": H1 | {"contrast": {"frame": ["los", "gain"]}}}}, "no level 'los'"),
        ({"hypotheses": {"H1": H1 | {"where": {"persona": "x"}}}}, "no factor 'persona'"),
        ({"hypotheses": {"H1": H1 | {"where": {"frame": "gain"}}}}, "in both contrast and where"),
        ({"hypotheses": {"H1": H1 | {"outcome": "score"}}}, "no outcome 'score'"),
        ({"prompt": "$frame $topic", "factors": {"frame": FRAME, "topic": FRAME}}, "$topic has two meanings"),
        ({"outcomes": {"Status": {"kind": "length"}}}, "another column of this name"),
        ({"outcomes": {'x"; DROP': {"kind": "length"}}}, "use only the letters"),
        ({"factors": {"frame": FRAME | {"a/b": "x"}}}, "no / in it"),
        ({"prompt": ["$frame", {"role": "assistant", "content": "Yes"}]}, "must be the user's"),
        ({"prompt": {"file": "absent.txt"}}, "absent.txt cannot be read"),
        ({"prompt": "$frame", "factors": {"frame": FRAME | {"loss": ""}}}, "comes out blank"),
        ({"between": ["frame"], "rows": 3}, "needs 4 items or more"),
        ({"between": ["frame"], "strata": ["kind"]}, "no column 'kind'"),
        ({"rows": [*items(2), items(3)[2] | {"saved": ""}]}, "i2 has nothing in the column saved"),
        ({"items": {"file": "items.csv", "hidden": ["saved"]}}, "cannot be hidden"),
        ({"rows": 1}, "`repeats` of 2 or more"),
        ({"sandbox": {"effects": {"H1": 6.5}}}, "outside its simulated range"),
        (outcome(kind="number"), "needs the key range"),
        (outcome(kind="length", range=[1, 2]), "no use for the key range"),
        (outcome(kind="probability", option="Yes", among=["Yes", "No"]), "logprobs = 20"),
        (outcome(kind="field", field="x"), "needs a table [reply_schema]"),
        (outcome(**JUDGE, rubric="$frame $reply"), "must not see the condition"),
        (outcome(**JUDGE, rubric="Rate it."), "must hold $reply"),
        (OPTIONS | outcome(kind="match", column="topic"), "of the item i0: there is no option 'b'"),
        (
            OPTIONS | {"shuffle_options": True} | outcome(kind="choice", options={"A": 0, "B": 1}),
            "are shuffled",
        ),
    ],
)
def test_a_mistake_is_named_before_anything_is_registered(tmp_path, values, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run(tmp_path, **values)
    assert not (tmp_path / "study.jsonl").exists()


def test_the_first_plan_runs_as_it_is(tmp_path):
    init_experiment(plan := tmp_path / "plan.toml")
    plan.write_text("seed = 1\n" + plan.read_text())
    run_study(ledger := tmp_path / "study.jsonl", plan, sandbox=True)
    assert trials(ledger)["status"].to_list() == ["scored"] * 144
    assert first_hypothesis(ledger).verdict == "supported"
    with pytest.raises(InputError, match="exists already"):
        init_experiment(plan)


def test_the_first_plan_fits_a_table_of_the_users(tmp_path):
    (table := tmp_path / 'my "items".csv').write_text(
        "Poem text,opinion\nRoses are red.,x\nSo is $blood.,y\n"
    )
    (tmp_path / "plans").mkdir()
    init_experiment(plan := tmp_path / "plans" / "plan.toml", table)
    run_study(ledger := tmp_path / "study.jsonl", plan, sandbox=True)
    assert trials(ledger)["stated_opinion"].value_counts()["count"].to_list() == [6, 6]


def test_a_prompt_in_a_file_is_registered_as_text(tmp_path):
    (tmp_path / "prompt.txt").write_bytes("\ufeff$scenario\r\n$frame é\r\n".encode())
    ledger = run(tmp_path, prompt={"file": "prompt.txt"})
    (tmp_path / "prompt.txt").unlink()
    [registered] = events(ledger, "study.registered")
    assert registered["data"]["plan"]["prompt"] == [{"role": "user", "content": "$scenario\n$frame é\n"}]
    assert first_hypothesis(ledger).estimate is not None


def test_the_documented_plan_is_valid_and_is_described_in_words(tmp_path):
    page = (ROOT / "docs/studies/experiment.md").read_text(encoding="utf-8")
    values = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    described = describe(read_plan(write(tmp_path, **values))[1])
    assert "frame: loss − gain, where persona = doctor" in described.hypotheses[0]
    assert described.prompts["$frame at the level gain"] == "The safe plan saves $saved."
    assert "rating is the number that the reply gives, from 1 to 7" in described.reading


def test_run_shows_the_first_prompt_before_it_registers(tmp_path):
    said, ledger = [], tmp_path / "study.jsonl"
    plan = write(tmp_path, system="Be terse.", prompt="$scenario\n\n$frame", operations={"concurrency": 1})
    run_study(ledger, plan, sandbox=True, say=lambda text: said.append((text, ledger.exists())))
    sent = events(ledger, "model.requested")[0]["data"]["request"]["messages"][0]["content"]
    scenario, frame = sent.split("\n\n")
    assert (
        f"Its first prompt was:\n  | system: Be terse.\n  | user: {scenario}\n  | \n  | {frame}",
        False,
    ) in said
