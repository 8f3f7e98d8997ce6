from decimal import Decimal

import genai_prices
import pytest
from support.formats import APIS, call, outcome

from studyledger.ledger import document, image
from studyledger.ledger.models.listing import listed_model, listed_prices

TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")


def billed(api, plain, read, written, text, thinking):
    """A reply with these counts, as each vendor reports them."""
    prompt, output = plain + read + written, text + thinking
    details = {"cached_tokens": read, "cache_write_tokens": written}

    def of_openai(into, out):
        counts = {into: prompt, f"{into}_details": details, out: output, "total_tokens": prompt + output}
        return {**counts, f"{out}_details": {"reasoning_tokens": thinking}}

    return {
        "anthropic": {
            "content": [],
            "usage": {
                **{"input_tokens": plain, "cache_read_input_tokens": read},
                **{"cache_creation_input_tokens": written, "output_tokens": output},
                "output_tokens_details": {"thinking_tokens": thinking},
            },
        },
        "openai-chat": {
            "choices": [{"message": {}}],
            "usage": of_openai("prompt_tokens", "completion_tokens"),
        },
        "openai-responses": {"output": [], "usage": of_openai("input_tokens", "output_tokens")},
        "gemini": {
            "candidates": [{"finishReason": "STOP"}],
            "usageMetadata": {
                **{"promptTokenCount": prompt, "cachedContentTokenCount": read},
                **{"candidatesTokenCount": text, "thoughtsTokenCount": thinking},
            },
        },
    }[api]


@pytest.mark.parametrize("api", APIS)
def test_cached_and_thinking_tokens_are_counted_once_and_a_batch_costs_half(api):
    asked, body = call(api, cache_read_usd_per_million=0.5), billed(api, 1000, 4000, 0, 30, 70)
    data = outcome(asked, body).data
    assert [data[name] or 0 for name in TOKENS] == [1000, 4000, 0, 100, 70]
    assert data["cost_usd"] == (1000 * 2 + 4000 * 0.5 + 100 * 10) / 1e6
    assert outcome(asked, body, batch=True).data["cost_usd"] == data["cost_usd"] / 2


def test_anthropics_cache_has_its_usual_prices_unless_the_plan_states_others():
    body = billed("anthropic", 0, 1000, 3000, 0, 0)
    body["usage"]["cache_creation"] = {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 1000}
    assert outcome(call("anthropic"), body).data["cost_usd"] == (1000 * 0.2 + 2000 * 2.5 + 1000 * 4) / 1e6


def test_thinking_that_only_the_total_counts_is_billed():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    assert (
        outcome(call("openai-chat"), {"choices": [{"message": {}}], "usage": usage}).data["output_tokens"]
        == 105
    )


@pytest.mark.parametrize(
    ("api", "provider", "name", "written"),
    [
        ("anthropic", "anthropic", "claude-sonnet-4-5", 20_000),
        ("openai-chat", "openai", "gpt-5", 0),
        ("openai-responses", "openai", "gpt-5.6", 20_000),
        ("gemini", "google", "gemini-2.5-pro", 0),
    ],
)
@pytest.mark.parametrize("plain", [1000, 130_000, 130_001, 202_000, 202_001, 400_000])
def test_listed_prices_give_the_bill_that_genai_prices_works_out(api, provider, name, written, plain):
    asked = call(api, name=name, **listed_prices(name, api))
    cost = outcome(asked, billed(api, plain, 50_000, written, 300, 700)).data["cost_usd"]
    usage = genai_prices.Usage(
        input_tokens=plain + 50_000 + written,
        cache_read_tokens=50_000,
        cache_write_tokens=written,
        output_tokens=1000,
    )
    assert Decimal(str(cost)) == genai_prices.calc_price(usage, name, provider_id=provider).total_price


def test_a_local_or_unknown_model_has_no_listed_price():
    assert listed_model("gpt-5", "openai-chat", "http://127.0.0.1:8000/v1") is None
    assert listed_model("no-such-model", "gemini") is None


@pytest.mark.parametrize("api", APIS)
def test_an_image_reserves_its_tokens_and_not_its_bytes(api):
    small, large, linked = (
        call(api, [picture, "What is this?"]).intent["ceiling_usd"]
        for picture in (
            image(b"x", "image/png"),
            image(bytes(2 << 20), "image/png"),
            image("https://a.test/a.png"),
        )
    )
    assert small == large == linked
    assert 4784 * 2 / 1e6 < large < 0.03


@pytest.mark.parametrize("api", ["anthropic", "openai-responses", "gemini"])
@pytest.mark.parametrize("source", ["https://a.test/paper.pdf", b"%PDF"])
def test_a_document_reserves_the_whole_context(api, source):
    tier = {"above_tokens": 200_000, "input_usd_per_million": 4, "output_usd_per_million": 15}
    asked = call(api, [document(source), "Sum it up."], context_tokens=300_000, long_prompts=[tier])
    assert (
        asked.intent["ceiling_usd"] == outcome(asked, billed(api, 300_000, 0, 0, 100, 0)).data["cost_usd"] > 1
    )


@pytest.mark.parametrize(("cache", "price"), [(None, 2), ("5m", 2.5), ("1h", 4)])
def test_the_ceiling_covers_a_write_to_the_cache(cache, price):
    ceiling = call("anthropic", "x" * 100_000, cache=cache).intent["ceiling_usd"]
    assert 0 < ceiling - (100_000 * price + 100 * 10) / 1e6 < 0.001
