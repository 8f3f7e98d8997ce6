"""What cannot be sent, or would be costed wrongly, is refused before anything is registered."""

import re
import tomllib

import pytest
from pydantic import ValidationError
from support.formats import APIS, call, model

from studyledger.ledger import Model, Plan
from studyledger.ledger.models.calls import build_call, wire_versions
from studyledger.ledger.models.checks import check_models
from studyledger.ledger.models.listing import listed_prices
from studyledger.schemas.errors import InputError
from studyledger.schemas.models import DEFAULT_MODEL


def check(asked, simulated=False):
    return check_models(Plan(model=asked), simulated)


def test_a_new_study_sends_no_temperature_and_leaves_room_for_thinking():
    request = build_call(Model(), wire_versions([Model()]), "Hi").intent["request"]
    assert (list(request), request["max_tokens"]) == (["model", "max_tokens", "messages"], 4096)
    assert Model(temperature="default") == Model()
    assert check(Model()) == []


@pytest.mark.parametrize(
    ("api", "settings", "says"),
    [
        ("anthropic", {"seed": 0}, "no setting `seed`"),
        ("anthropic", {"logprobs": True}, "no setting `logprobs`"),
        ("anthropic", {"temperature": 1.5}, "at most 1"),
        ("anthropic", {"temperature": 0.0, "api_version": "2026-10-21"}, "takes no `temperature`"),
        ("anthropic", {"temperature": 0.7, "reasoning": "high"}, "a model that thinks"),
        ("anthropic", {"reasoning": 2000}, "less than max_tokens"),
        ("anthropic", {"extra": {"temperature": 0}}, "may not hold `temperature`"),
        ("anthropic", {"reasoning": "low", "extra": {"thinking": {"type": "disabled"}}}, "`thinking.type`"),
        ("openai-chat", {"reasoning": 2000}, "not a number of tokens"),
        ("openai-chat", {"cache": "5m"}, "no setting `cache`"),
        ("openai-chat", {"extra": {"max_completion_tokens": 10**6}}, "may not hold"),
        ("openai-chat", {"extra": {"n": 5}}, "may not hold `n`"),
        ("openai-responses", {"seed": 1, "stop": ["."]}, "no setting `seed`; it has no setting `stop`"),
        ("openai-responses", {"max_tokens": 5}, "at least 16"),
        ("gemini", {"reasoning": "max"}, "highest"),
        ("gemini", {"extra": {"generation_config": {"top_p": 0.1}}}, "may not hold"),
    ],
)
def test_a_setting_that_cannot_be_sent_is_refused(api, settings, says):
    with pytest.raises(InputError, match=says):
        check(model(api, **settings), simulated=True)


@pytest.mark.parametrize(
    "setting", [{"temperature": "hot"}, {"temperature": 3}, {"logprobs": 50}, {"reasoning": True}]
)
def test_a_wrong_value_gets_one_sentence(setting):
    with pytest.raises(ValidationError, match=r"(?s)^1 validation error.*write "):
        Model(**setting)


def test_settings_come_back_from_the_ledger_as_they_were():
    given = Model(stop="END", logprobs=1, reasoning=2000, temperature=0, long_prompts=SONNETS["long_prompts"])
    stored = Model.model_validate_json(given.model_dump_json(), strict=True)
    assert (stored, stored.stop, type(stored.logprobs)) == (given, ("END",), int)


@pytest.mark.parametrize("api", APIS)
def test_a_zero_is_sent(api):
    sent = str(call(api, temperature=0, top_p=0).intent["request"])
    assert len(re.findall(r"'(?:temperature|top_p|topP)': 0.0", sent)) == 2


@pytest.mark.parametrize(
    "extra", [{"api_key": "x"}, {"a": [{"Authorization": "x"}]}, {"user": "sk-" + "a" * 20}]
)
def test_extra_holds_no_key(extra):
    with pytest.raises(ValidationError, match="must hold no key"):
        Model(extra=extra)


def test_a_further_setting_of_a_subclass_is_refused_even_where_the_plan_would_lose_it():
    class Narrow(Model):
        top_k: int = 40

    class Judged(Plan):
        judge: Model = Narrow()

    for plan in (Judged(), Judged.model_validate_json(Judged().model_dump_json())):
        with pytest.raises(InputError, match="Narrow adds the setting `top_k`"):
            check_models(plan, simulated=True)


HAIKUS = {"input_usd_per_million": 1, "output_usd_per_million": 5}
SONNETS = {"prices_of": "claude-sonnet-4-5", **listed_prices("claude-sonnet-4-5")}


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "gpt-5", "api": "openai-chat"},
        {"name": "gpt-5", "api": "openai-chat", **HAIKUS},
        {"name": "claude-of-tomorrow", **HAIKUS},
        {"name": "unheard-of"},
        {"name": "unheard-of", "prices_of": DEFAULT_MODEL, **HAIKUS},
        {"name": "claude-opus-5", **SONNETS},
        {"name": "claude-opus-5", **SONNETS, "input_usd_per_million": 5, "output_usd_per_million": 25},
    ],
)
def test_another_models_prices_are_refused_for_a_real_run(keys):
    assert check(Model(**keys), simulated=True) == []
    with pytest.raises(InputError, match=r"the prices of (Haiku|claude-sonnet-4-5),"):
        check(Model(**keys))


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "claude-haiku-4-5"},
        {"name": "unheard-of", **HAIKUS},
        {"name": "unheard-of", "prices_of": DEFAULT_MODEL, **HAIKUS, "output_usd_per_million": 2},
        {"name": "claude-sonnet-4-5-20250929", **SONNETS},
    ],
)
def test_a_models_own_prices_are_accepted(keys):
    assert check(Model(**keys)) == []


def test_the_refusal_gives_lines_that_mend_the_plan():
    with pytest.raises(InputError) as refusal:
        check(Model(name="claude-sonnet-4-5"))
    keys = tomllib.loads("\n".join(re.findall(r"^  (.*)", str(refusal.value), re.M)))
    mended = Model(name="claude-sonnet-4-5", **keys)
    assert (check(mended), mended.prices, mended.long_prompts[0].above_tokens) == ([], (3, 15), 200_000)


def test_warnings_name_a_retirement_a_low_price_and_a_doubtful_temperature():
    from anthropic._data.deprecated_models import DEPRECATED_MODELS

    for name, date in DEPRECATED_MODELS.items():
        assert date in check(model("anthropic", name=name))[0]
    temperature, price = check(model("anthropic", name="claude-opus-5", temperature=0.7))
    assert 'temperature = "default"' in temperature
    assert "prices are lower" in price
