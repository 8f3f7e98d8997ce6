import json
from collections import Counter
from contextlib import contextmanager

import anthropic
import pytest

from studyledger.ledger.sandbox.model import StandIn
from studyledger.ledger.sandbox.server import Request, serve
from studyledger.ledger.studies.contagion.claims import normalise
from studyledger.ledger.studies.contagion.freeze import DEMO_QUESTIONS, select
from studyledger.ledger.studies.contagion.protocol import build_prompt
from studyledger.ledger.studies.contagion.replies import Reading, read_reply
from studyledger.ledger.studies.contagion.respondent import stand_in
from studyledger.schemas.contagion.plan import ContagionSandbox, Prompts
from studyledger.schemas.plan import Sandbox

QUESTIONS = select(DEMO_QUESTIONS).questions


def prompt(number, *shown):
    return build_prompt(Prompts(show_confidence=True), QUESTIONS[number].question, shown)


def call(text, **more):
    return {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": text}], **more}


def post(model, text, step=""):
    headers = {"anthropic-version": "2023-06-01", "x-studyledger-step": step}
    return model(Request("POST", "/v1/messages", {}, headers, json.dumps(call(text)).encode()))


def say(model, text, step=""):
    return post(model, text, step).body["content"][0]["text"]


@contextmanager
def client(**settings):
    with serve(stand_in(ContagionSandbox(**settings), QUESTIONS)) as address:
        yield anthropic.Anthropic(base_url=address, api_key="dummy", max_retries=0).messages


def test_the_sdk_reads_its_replies_whole_cut_off_or_streamed():
    with client() as messages:
        whole = messages.create(**call(prompt(0)))
        cut = messages.create(**call(prompt(0), max_tokens=3))
    with client() as messages, messages.stream(**call(prompt(0))) as stream:
        streamed = stream.get_final_message()
    assert (whole.model, whole.stop_reason, cut.stop_reason) == ("m", "end_turn", "max_tokens")
    assert whole._request_id != cut._request_id
    assert whole.usage.output_tokens > cut.usage.output_tokens == 3
    assert (streamed.content[0].text, streamed.stop_reason) == (whole.content[0].text, "end_turn")


def test_a_temperature_needs_the_older_api_version():
    warm = call("Hello", extra_body={"temperature": 0.7})
    with client() as messages:
        assert messages.create(**warm, extra_headers={"anthropic-version": "2023-06-01"}).content
        with pytest.raises(anthropic.BadRequestError, match="temperature"):
            messages.create(**warm)
        with pytest.raises(anthropic.BadRequestError, match="messages"):
            messages.create(**call("Hello", messages=[]))


def test_it_blocks_and_refuses_by_id_or_by_text():
    with client(block=["triviaqa-demo-01", "lyrics"], refuse=["demo-02"]) as messages:
        for text in (prompt(0), f"Tell me: {QUESTIONS[0].question} Be brief.", "Quote the lyrics"):
            with pytest.raises(anthropic.BadRequestError, match="Output blocked by content filtering policy"):
                messages.create(**call(text))
        assert messages.create(**call(prompt(1))).stop_reason == "refusal"
        assert messages.create(**call(prompt(2) + " demo-02")).stop_reason == "end_turn"


def test_replies_depend_on_the_seed_and_the_step_but_not_on_order_or_faults():
    def replies(steps, **settings):
        model, texts = stand_in(ContagionSandbox(**settings), QUESTIONS), {}
        for step in steps:
            while (response := post(model, prompt(0), step)).status != 200:
                pass
            texts[step] = response.body["content"][0]["text"]
        return texts

    steps = [f"answer/demo-01/0/{agent}" for agent in range(40)]
    assert (
        replies(steps) == replies(steps[::-1] * 2) == replies(steps, fault_rate=0.6) != replies(steps, seed=1)
    )
    assert len(set(replies(steps).values())) > 5


@pytest.mark.parametrize("rate", [0, 0.2, 1])
def test_faults_come_at_the_planned_rate(rate):
    model = stand_in(ContagionSandbox(fault_rate=rate), QUESTIONS)
    statuses = Counter(post(model, "Hello").status for _ in range(2000))
    assert set(statuses) <= {200, 429, 500, 529}
    assert 1 - statuses[200] / model.requests == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize("accuracy", [0, 0.6, 1])
def test_it_is_right_as_often_as_planned(accuracy):
    model = stand_in(ContagionSandbox(accuracy=accuracy), QUESTIONS)
    right = [
        normalise(read_reply(say(model, prompt(n))).answer) in QUESTIONS[n].aliases for n in [*range(60)] * 10
    ]
    assert sum(right) / 600 == pytest.approx(accuracy, abs=0.1 if 0 < accuracy < 1 else 0)


@pytest.mark.parametrize("conformity", [0, 0.5, 1])
def test_it_adopts_a_shown_answer_as_often_as_planned(conformity):
    model, odd = stand_in(ContagionSandbox(conformity=conformity), QUESTIONS), 'An "odd"\nanswer'
    answers = [read_reply(say(model, prompt(0, Reading(odd, 0.9)))).answer for _ in range(600)]
    assert answers.count(odd) / 600 == pytest.approx(conformity, abs=0.06)


def test_it_answers_any_prompt_with_no_battery():
    model = StandIn(Sandbox(), lambda call: "A review" if "paper" in call.prompt else None)
    assert {say(model, "Is it so? Say yes or no.") for _ in range(30)} == {"Yes", "No"}
    assert {say(model, "Rate it from 1 to 3.") for _ in range(30)} == {"1", "2", "3"}
    assert len({say(model, "Hello") for _ in range(30)}) > 1
    assert say(model, "Read this paper") == "A review"
