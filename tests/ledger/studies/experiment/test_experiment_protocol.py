"""What an experiment sends, in which order, and what it reads from the replies."""

import json
from collections import Counter
from contextlib import nullcontext

import polars as pl
import pytest
from support import events
from support.experiments import FREE, H1, PLAN, first_hypothesis, items, run, scripted, trials, write

from studyledger.analyses import analyse, audit
from studyledger.ledger import Blocked, SimulatedReply, run_study, status
from studyledger.ledger.sandbox.server import serve
from studyledger.schemas import InputError, RunStopped

FACTORS = PLAN["factors"] | {"persona": {"none": "", "doctor": "You are a doctor."}}
OPTIONS = {
    "prompt": "$scenario $frame\n$options",
    "options": {"safe": "Keep $saved.", "risky": "Gamble.", "wait": "Wait."},
    "shuffle_options": True,
}
CHOICE = {"kind": "choice", "options": {"safe": 0, "risky": 1, "wait": 0}}
SCHEMA = {
    "type": "object",
    "properties": {
        "why": {"type": "string"},
        "risk": {"type": "object", "properties": {"go": {"type": "boolean"}}},
    },
    "required": ["why", "risk"],
}
JUDGE = {
    "kind": "judge",
    "rubric": "About $topic: $reply",
    "range": [1, 5],
    "model": {"name": "judge", **FREE},
}


@pytest.fixture
def ask(tmp_path, provide):
    """Run against a provider that answers `reply(call)`. Returns the trials and the calls."""

    def start(reply, rows=2, **values):
        provider, calls = scripted(reply)
        provide(provider)
        ledger = run(tmp_path, rows, simulated=False, **values)
        assert audit(ledger).ok
        return trials(ledger), calls

    return start


def test_a_prompt_is_sent_exactly_as_written(ask):
    rows = [
        {"id": "a/b", "scenario": " $frame ${x} {y} $$ ", "saved": "007"},
        {"id": "c", "scenario": "C", "saved": "1"},
    ]
    found, calls = ask(
        lambda call: "4", rows, prompt="$scenario|$frame|$100 $$x ", system="$persona", factors=FACTORS
    )
    sent = {call.key: [(turn["role"], turn["content"]) for turn in call.messages] for call in calls}
    prompt = ("user", " $frame ${x} {y} $$ |Saves 007.|$100 $x ")
    assert sent["a/b/gain/none/1/reply-1"] == [prompt]
    assert sent["a/b/gain/doctor/1/reply-1"] == [("system", "You are a doctor."), prompt]
    assert found.columns[:7] == ["item", "repeat", "model", "frame", "persona", "rating", "status"]
    assert found["rating"].to_list() == [4] * 8


def test_each_trial_has_a_status_and_none_is_replaced(ask, tmp_path):
    replies = [
        "<think>2 or 3?</think>**5**",
        "Rating: 5",
        "5/7",
        "Either 2 or 6",
        "9",
        "5, as " + "I see " * 99,
    ]
    replies += [Blocked("refusal"), Blocked("content_filter")]

    def reply(call):
        if isinstance(said := replies[int(call.key[1])], Blocked):
            raise said
        return said

    found, calls = ask(reply, len(replies), model={"max_tokens": 20})
    assert found.filter(frame="gain").select("rating", "status").rows() == [
        *[(5, "scored")] * 3,
        *[(None, status) for status in ("unreadable", "unreadable", "cut", "refused", "blocked")],
    ]
    assert len(calls) == found.height == 16
    said = "6 finished trials gave no value for at least one outcome (4 unreadable, 2 cut)."
    assert any(said in found.text for found in audit(tmp_path / "study.jsonl").deviations)


def test_a_conversation_carries_the_replies_and_an_outcome_names_its_own(ask):
    prompt = ["Example?", {"role": "assistant", "content": "1"}, "$scenario", "$frame Sure?"]
    outcomes = {"first": PLAN["outcomes"]["rating"] | {"reply": 1}, **PLAN["outcomes"]}
    found, calls = ask(lambda call: str(len(call.messages)), prompt=prompt, outcomes=outcomes)
    last = next(call for call in calls if call.key == "i0/loss/1/reply-2")
    assert [turn["content"] for turn in last.messages] == [
        "Example?",
        "1",
        "Case 0.",
        "3",
        "Loses some. Sure?",
    ]
    assert set(found.select("first", "rating").rows()) == {(3, 5)}


def test_shuffled_options_are_logged_and_translated_back(ask):
    found, calls = ask(lambda call: "A", repeats=6, **OPTIONS, outcomes={"rating": CHOICE})
    firsts = {call.key.removesuffix("/reply-1"): call.prompt.split("\n")[1] for call in calls}
    assert len({tuple(order) for order in found["option_order"]}) > 3
    for unit, order, value in found.select("unit", "option_order", "rating").rows():
        assert (order[0] == "risky") == (value == 1) == (firsts[unit] == "A. Gamble.")


def test_a_judge_sees_neither_the_condition_nor_the_model(ask):
    def reply(call):
        return "Score: 2" if call.model == "judge" else f"<think>{call.prompt}</think>I would wait."

    found, calls = ask(reply, outcomes={"rating": JUDGE})
    assert {call.prompt for call in calls if call.model == "judge"} == {
        f"About {t}: I would wait." for t in "ab"
    }
    assert found["rating"].to_list() == [2] * 4


def test_a_judge_that_refuses_leaves_the_other_outcomes(ask):
    def reply(call):
        if call.model == "judge":
            raise Blocked("refusal")
        return "3"

    found, _ = ask(reply, outcomes={"warmth": JUDGE, **PLAN["outcomes"]})
    assert set(found.select("warmth", "rating", "status").rows()) == {(None, 3, "unreadable")}


def test_one_reply_can_give_several_outcomes(ask):
    outcomes = {
        "rating": {"kind": "number", "range": [1, 7], "label": "Rating"},
        "sure": {"kind": "number", "range": [0, 100], "label": "Confidence"},
        "right": {"kind": "match", "column": "saved", "label": "Saved"},
        "agrees": {"kind": "choice", "options": {"yes": 1, "no": 0}, "label": "Agree"},
        "words": {"kind": "length"},
    }
    found, _ = ask(lambda call: "**Rating:** 6, Confidence: 80%\nSaved: 100.", outcomes=outcomes)
    assert found.filter(frame="gain").select(*outcomes, "status").rows() == [
        (6, 80, 1, None, 6, "unreadable"),
        (6, 80, 0, None, 6, "unreadable"),
    ]


def test_a_probability_comes_from_the_first_token_even_of_a_cut_reply(tmp_path):
    def reply(call):
        chances = (
            {"Yes": 0.3, " yes": 0.3, "No": 0.2} if "Saves" in call.prompt else {"Well": 0.99, "Yes": 0.01}
        )
        return SimulatedReply("No, because it is too long", chances)

    with serve(scripted(reply)[0], marked=False) as address:
        model = {
            "name": "m",
            "api": "openai-chat",
            "base_url": f"{address}/v1",
            "logprobs": 5,
            "max_tokens": 1,
        }
        outcome = {"kind": "probability", "option": "Yes", "among": ["Yes", "No"]}
        found = trials(run(tmp_path, 2, simulated=False, model=model | FREE, outcomes={"rating": outcome}))
    assert set(found.select("frame", "rating", "status").rows()) == {
        ("gain", 0.75, "scored"),
        ("loss", None, "cut"),
    }


def test_between_factors_are_balanced_in_strata_and_appending_items_changes_no_trial(tmp_path):
    design = {
        **OPTIONS,
        "system": "$persona",
        "factors": FACTORS,
        "between": ["persona"],
        "strata": ["topic"],
    }
    few, more = (trials(run(tmp_path / str(n), n, **design, outcomes={"rating": CHOICE})) for n in (7, 12))
    arms = more.join(pl.DataFrame(items(12)), left_on="item", right_on="id").unique("item")
    assert more.height == 24
    assert Counter(arms.select("topic", "persona").rows()) == {
        (topic, persona): n for topic, n in (("a", 4), ("b", 2)) for persona in FACTORS["persona"]
    }
    assert few.drop("seq").equals(more.drop("seq").head(14))


def test_an_early_stop_favours_no_condition_and_gets_no_verdict(tmp_path):
    with pytest.raises(RunStopped):
        run(tmp_path, 10, repeats=2, limit=20)
    ledger = tmp_path / "study.jsonl"
    order = [event["data"]["unit"].split("/") for event in events(ledger, "unit.started")]
    assert all({a[1], b[1]} == {"gain", "loss"} for a, b in zip(order[::2], order[1::2], strict=True))
    assert {first[1] for first in order[::2]} == {"gain", "loss"}
    assert [trial[0] for trial in order[::4]] != [f"i{i}" for i in range(5)]
    assert Counter(trials(ledger)["status"]) == {"scored": 20, "pending": 20}
    result = analyse(ledger)
    assert (result.hypotheses[0].verdict, result.hypotheses[0].missing.trials) == (None, 0)
    assert "did not run to its end (20 of 40 trials ended)" in result.headline()


@pytest.mark.parametrize(
    ("effect", "values"),
    [
        (2, {"outcomes": PLAN["outcomes"] | {"words": {"kind": "length"}}}),
        (0.7, {**OPTIONS, "outcomes": {"rating": CHOICE}}),
        (-0.7, {"outcomes": {"rating": {"kind": "match", "column": "saved"}}}),
        (10, {"outcomes": {"rating": {"kind": "length"}}}),
        (2, {"outcomes": {"rating": JUDGE}}),
        (0.7, {"reply_schema": SCHEMA, "outcomes": {"rating": {"kind": "field", "field": "risk.go"}}}),
        (
            0.3,
            {
                **OPTIONS,
                "model": {"name": "m", "api": "openai-chat", "logprobs": 5},
                "outcomes": {"rating": {"kind": "probability", "option": "risky"}},
            },
        ),
    ],
)
def test_the_sandbox_plants_an_effect_in_every_kind_of_outcome(tmp_path, effect, values):
    ledger = run(tmp_path, 25, **values, hypotheses={"H1": H1}, sandbox={"effects": {"H1": effect}})
    found = first_hypothesis(ledger)
    assert set(trials(ledger)["status"]) == {"scored"}
    assert found.estimate == pytest.approx(effect, abs=3 * found.se)
    assert found.verdict == ("supported" if effect > 0 else "contradicted")


def test_a_match_takes_any_answer_of_a_list(ask, tmp_path):
    rows = [{"id": "a", "saved": ["Paris", "Lutetia"]}, {"id": "b", "saved": ["Rome"]}]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row | {"scenario": "?"}) + "\n" for row in rows))
    match = {"rating": {"kind": "match", "column": "saved"}}
    found, _ = ask(lambda call: "**lutetia**.", items="rows.jsonl", outcomes=match)
    assert set(found.select("item", "rating").rows()) == {("a", 1), ("b", 0)}


@pytest.mark.parametrize(
    ("reply", "value"),
    [("100", 1), ("-100", 0), ("1000", 0), ("She has 100 eggs.", None), ("#### 100", None)],
)
def test_a_right_answer_among_other_words_is_not_scored_as_wrong(ask, reply, value):
    match = {"rating": {"kind": "match", "column": "saved"}}
    found, _ = ask(lambda call: reply, rows=1, repeats=2, outcomes=match)
    assert set(found["rating"]) == {value}


@pytest.mark.parametrize("also", [{}, {"words": {"kind": "length"}}])
def test_a_cut_is_warned_of_unless_only_probabilities_are_read(tmp_path, also):
    outcomes = {"rating": {"kind": "probability", "option": "Yes", "among": ["Yes", "No"]}} | also
    provider, _ = scripted(lambda call: SimulatedReply("No, because " * 50, {"Yes": 0.3, "No": 0.6}))
    with serve(provider, marked=False) as address:
        model = {"name": "m", "api": "openai-chat", "base_url": f"{address}/v1", "logprobs": 5, **FREE}
        with pytest.raises(RunStopped, match="cut short") if also else nullcontext():
            run(tmp_path, 24, simulated=False, model=model | {"max_tokens": 1}, outcomes=outcomes)
    found = audit(tmp_path / "study.jsonl")
    assert found.ok
    assert ("cut short" in found.disclosure) == bool(status(tmp_path / "study.jsonl").warning) == bool(also)


def test_the_pacing_of_a_model_with_a_dot_in_its_name_can_be_amended(tmp_path):
    def plan(**keys):
        return write(tmp_path, models={"gpt-4": {"name": "a"}, "gpt-4.1": {"name": "b", **keys}})

    with pytest.raises(RunStopped, match="limit"):
        run_study(ledger := tmp_path / "study.jsonl", plan(), sandbox=True, limit=1)
    with pytest.raises(InputError, match=r'models."gpt-4.1".top_p: registered null'):
        run_study(ledger, plan(top_p=0.5), sandbox=True, amend="Narrower")
    run_study(ledger, plan(concurrency=1), sandbox=True, amend="Gentler")
    [amendment] = events(ledger, "study.amended")
    assert amendment["data"]["changes"] == [{"key": 'models."gpt-4.1".concurrency', "old": None, "new": 1}]
    assert audit(ledger).status == 0
