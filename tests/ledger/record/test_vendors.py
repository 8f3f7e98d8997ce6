"""`record` on a program that calls each vendor's own SDK in every way, against the sandbox."""

import json
import sys

import pytest
from support import cli, events

from studyledger.ledger import Response, StandIn, status
from studyledger.ledger.sandbox.server import serve
from studyledger.replay import open_tables
from studyledger.schemas.plan import Sandbox

KEY = "dummy-key-that-must-stay-out-of-the-ledger"
PROGRAM = """
import asyncio, json, os, anthropic, httpx, httpx2, openai
from google import genai

address, key = os.environ["ADDRESS"], os.environ["THE_KEY"]
claude = dict(model="claude-haiku-4-5-20251001", max_tokens=500, messages=[{"role": "user", "content": "Hi"}])
chat = dict(model="gpt-4o-mini", messages=claude["messages"])
counted = dict(stream=True, stream_options={"include_usage": True})
respond, generate = dict(model="gpt-4o-mini", input="Hi"), dict(model="gemini-2.5-flash", contents="Hi")
google = genai.Client(api_key=key, http_options={"base_url": address})

def streamed(claude, chat, responses, gemini):
    return [
        "".join(event.delta.text for event in claude if event.type == "content_block_delta"),
        "".join(choice.delta.content or "" for chunk in chat for choice in chunk.choices),
        "".join(event.delta for event in responses if event.type == "response.output_text.delta"),
        "".join(chunk.text or "" for chunk in gemini),
    ]

def whole(claude, chat, response, gemini):
    return [claude.content[0].text, chat.choices[0].message.content, response.output_text, gemini.text]

def now():
    a = anthropic.Anthropic(base_url=address, api_key=key)
    o = openai.OpenAI(base_url=address + "/v1", api_key=key)
    return whole(
        a.messages.create(**claude), o.chat.completions.create(**chat), o.responses.create(**respond),
        google.models.generate_content(**generate),
    ) + streamed(
        list(a.messages.create(**claude, stream=True)), list(o.chat.completions.create(**chat, **counted)),
        list(o.responses.create(**respond, stream=True)),
        list(google.models.generate_content_stream(**generate)),
    )

async def later():
    async def listed(stream):
        return [event async for event in await stream]

    a = anthropic.AsyncAnthropic(base_url=address, api_key=key)
    o = openai.AsyncOpenAI(base_url=address + "/v1", api_key=key)
    return whole(
        await a.messages.create(**claude), await o.chat.completions.create(**chat),
        await o.responses.create(**respond), await google.aio.models.generate_content(**generate),
    ) + streamed(
        await listed(a.messages.create(**claude, stream=True)),
        await listed(o.chat.completions.create(**chat, **counted)),
        await listed(o.responses.create(**respond, stream=True)),
        await listed(google.aio.models.generate_content_stream(**generate)),
    )

for library in (httpx, httpx2):
    library.get(address + "/weather").raise_for_status()
    library.post(address + "/survey/responses", json={"model": "Ford"}).raise_for_status()
print(json.dumps(now() + asyncio.run(later())))
"""
PRICES = {
    "anthropic": ("claude-haiku-4-5-20251001", 1, 5),
    "openai-chat": ("gpt-4o-mini", 0.15, 0.6),
    "openai-responses": ("gpt-4o-mini", 0.15, 0.6),
    "gemini": ("gemini-2.5-flash", 0.3, 2.5),
}


def test_every_call_of_the_three_sdks_is_a_priced_row_and_other_traffic_is_not_logged(tmp_path):
    def other_service(request):
        return Response(200, {}) if request.path in ("/weather", "/survey/responses") else None

    ledger, long_reply = tmp_path / "calls.jsonl", "À Paris. " * 150
    with serve(other_service, StandIn(Sandbox(), lambda call: long_reply)) as address:
        env = {"ADDRESS": address, "THE_KEY": KEY}
        done = cli("record", ledger, "--", sys.executable, "-c", PROGRAM, env=env)
    assert json.loads(done.stdout) == [long_reply] * 16
    assert [event["type"] for event in events(ledger)[1:]] == ["model.requested", "model.responded"] * 16
    assert KEY.encode() not in ledger.read_bytes()
    with open_tables(ledger) as db:
        columns = "api, requested_model, reply, truncated, input_tokens, output_tokens, cost_usd"
        rows = db.execute(f"SELECT {columns} FROM model_calls").fetchall()
    assert [row[0] for row in rows] == [*PRICES] * 4
    assert (status(ledger).usd, status(ledger).unpriced_calls) == (pytest.approx(sum(r[-1] for r in rows)), 0)
    for api, model, reply, truncated, read, written, cost in rows:
        name, for_input, for_output = PRICES[api]
        assert (model, reply, truncated) == (name, long_reply, False)
        assert 0 < cost == pytest.approx((read * for_input + written * for_output) / 1e6)
