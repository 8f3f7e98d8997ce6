import json
from datetime import date
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator
from support.formats import ADD, APIS, Rating, answered, call, reply

from studyledger.ledger import SimulatedReply, ToolCall
from studyledger.ledger.sandbox.server import serve
from studyledger.schemas.errors import InputError

every_api = pytest.mark.parametrize("api", APIS)


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]
    friend: "Dog | None" = None


class Everything(BaseModel):
    rating: Rating
    colour: Colour
    pet: Cat | Dog = Field(discriminator="kind")
    share: float = Field(gt=0, lt=0.01)
    debt: int = Field(lt=-100, multiple_of=7)
    letter: str = Field(pattern="^[A-D]$")
    word: str = Field(min_length=12, max_length=13, description="A word.")
    ranks: set[int] = Field(min_length=4, max_length=5)
    pair: tuple[bool, date]
    minimum: dict[str, int] = {}
    properties: list["Everything"] = Field(default=[], max_length=0)


@every_api
@pytest.mark.parametrize("schema", [Everything, Everything.model_json_schema()], ids=["pydantic", "json"])
def test_the_stand_in_answers_within_a_schema(api, schema):
    values = [reply(call(api, f"Trial {n}", schema=schema, max_tokens=4000)).value for n in range(15)]
    assert all(isinstance(value, dict if isinstance(schema, dict) else Everything) for value in values)
    assert len({str(value) for value in values}) > 10


@pytest.mark.parametrize("schema", [Rating, Rating.model_json_schema()], ids=["pydantic", "json"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "Seven",
        "[]",
        '{"score": 8, "reason": ""}',
        '{"score": 1}',
        '{"score": 1, "score": 2, "reason": ""}',
    ],
)
def test_a_misfit_has_no_value_and_is_marked(schema, text):
    event = answered(asked := call("openai-chat", schema=schema), lambda call: text)
    assert (event.data["fits_schema"], asked.reply(event).value, event.data["text"]) == (False, None, text)


def test_a_validator_that_raises_does_not_cost_the_reply():
    class Fussy(BaseModel):
        score: int

        @field_validator("score")
        @classmethod
        def _look_up(cls, score):
            return {}[score]

    assert answered(call("gemini", schema=Fussy)).data["fits_schema"] is False


def test_a_reference_is_never_fetched():
    requests = []
    with serve(requests.append) as address, pytest.raises(InputError, match="which is not in it"):
        call("anthropic", schema={"properties": {"a": {"$ref": f"{address}/a.json"}}})
    assert requests == []


@pytest.mark.parametrize(
    ("schema", "says"),
    [
        ({"type": "integr"}, "not valid JSON Schema"),
        ({"$ref": "#/$defs/missing"}, "not in it"),
        (Rating(score=1, reason=""), "the class itself"),
    ],
)
def test_a_bad_schema_is_refused(schema, says):
    with pytest.raises(InputError, match=says):
        call("gemini", schema=schema)


def test_openai_is_told_to_enforce_only_a_schema_that_it_can():
    def strict(schema):
        return call("openai-chat", schema=schema).intent["request"]["response_format"]["json_schema"][
            "strict"
        ]

    assert (strict(Rating), strict(Dog)) == (True, False)


@every_api
def test_a_study_simulates_tool_calls_objects_and_chances(api):
    seen = []

    def respond(call):
        seen.append(call)
        calls = [ToolCall("add", {"a": 1, "b": n}) for n in (2, 3)]
        return {"score": 3, "reason": "é"} if call.messages[-1]["role"] == "tool" else calls

    asked = {"system": "Be exact.", "schema": Rating, "tools": [ADD]}
    event = answered(first := call(api, "Add.", **asked), respond)
    turn = first.reply(event)
    assert [use.arguments["b"] for use in turn.tool_calls] == [2, 3]
    assert event.data["fits_schema"] is None
    results = [use.result(sum(use.arguments.values())) for use in turn.tool_calls]
    last = reply(call(api, [{"role": "user", "content": "Add."}, turn.message, *results], **asked), respond)
    assert last.value == Rating(score=3, reason="é")
    assert seen[1].prompt.split() == ["Be", "exact.", "Add.", "3", "4"]
    assert seen[1].schema["properties"]["score"]["maximum"] == 7
    assert json.dumps(seen[1].tools) == json.dumps([{"name": "add", "parameters": ADD["parameters"]}])
    if api != "anthropic":
        said = SimulatedReply("B, I think", first_token={"A": 1.0, "B": 0.5, "C": 0.1})
        tokens = reply(call(api, logprobs=2), lambda call: said).logprobs
        assert (tokens[0].token, tokens[0].top) == ("B", {"A": 0, "B": pytest.approx(-0.693147)})
        assert "".join(token.token for token in tokens) == "B, I think"
