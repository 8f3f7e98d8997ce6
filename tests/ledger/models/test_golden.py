"""What each version of a format sends and reads. An audit rebuilds these bytes, so they may never change."""

import json
from pathlib import Path

import orjson
import pytest
from support.formats import ADD, APIS, Rating, call, model, outcome

from studyledger.ledger import ToolCall, document, image
from studyledger.ledger.models.calls import build_call, wire_versions
from studyledger.schemas.errors import InputError

GOLDEN = Path(__file__).with_name("golden")
SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "integer", "minimum": 1, "maximum": 7}},
    "required": ["score"],
}
USE = {"type": "tool_use", "id": "t1", "name": "add", "input": {"a": 1, "b": 2}}
CONVERSATION = [
    {"role": "user", "content": [image(b"PNG", "image/png"), document(b"PDF"), "Où?"]},
    {"role": "assistant", "content": [{"type": "text", "text": "Adding."}, USE, {**USE, "id": "t2"}]},
    ToolCall("add", {}, "t1").result(3),
    ToolCall("add", {}, "t2").result("three"),
    {"role": "assistant", "content": "3"},
    {"role": "user", "content": [image("https://example.org/a.jpg"), "And this?"]},
]
OWN_SETTINGS = {
    "anthropic": {"stop": ("END",), "reasoning": 2048, "cache": "1h", "extra": {"top_k": 40}},
    "openai-chat": {"stop": ("END",), "seed": 1, "logprobs": 5, "reasoning": "low", "extra": {"top_k": 40}},
    "openai-responses": {"logprobs": True, "reasoning": "low", "extra": {"reasoning": {"summary": "auto"}}},
    "gemini": {
        **{"stop": ("END",), "seed": 1, "logprobs": 5, "reasoning": 2048},
        "extra": {"generation_config": {"topK": 40}},
    },
}


def calls(api):
    settings = {"max_tokens": 5000, "temperature": 1.0, "top_p": 0.95, **OWN_SETTINGS[api]}
    return [call(api), call(api, CONVERSATION, system="Be brief.", schema=SCHEMA, tools=[ADD], **settings)]


@pytest.mark.parametrize("api", APIS)
def test_the_bytes_of_a_request_never_change(api):
    version = wire_versions([model(api)])[api]
    lines = (GOLDEN / f"{api}-{version}.jsonl").read_bytes().splitlines()
    assert [orjson.dumps({"path": each.path, **each.intent}) for each in calls(api)] == lines


def test_version_1_of_anthropic_is_that_of_the_first_release():
    settings = {"max_tokens": 9000, "temperature": 0.7, "top_p": 0.5}
    old = build_call(model("anthropic", **settings), {"anthropic": 1}, "Où?", system="Be kind.")
    assert orjson.dumps(old.intent).decode() == (
        '{"ceiling_usd":0.09023,"api_version":"2023-06-01","request":{"model":"m","max_tokens":9000,'
        '"messages":[{"role":"user","content":"Où?"}],"system":"Be kind.","temperature":0.7}}'
    )
    usage = {"input_tokens": 10, "output_tokens": 1, "cache_creation_input_tokens": 100}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 100}
    event = outcome(old, {"content": [{"type": "text", "text": "Là"}], "usage": usage})
    assert (event.data["cost_usd"], old.reply(event).text) == (0.00028, "Là")
    assert not {"text", "truncated", "fits_schema", "reasoning_tokens"} & event.data.keys()
    wrapped = {"error": {"message": "Output blocked by content filtering policy"}}
    assert outcome(old, wrapped, 400).type == "model.failed"
    with pytest.raises(InputError, match="registered before"):
        build_call(model("anthropic"), {"anthropic": 1}, "Hello", schema=Rating)


def test_a_version_from_the_future_is_refused():
    with pytest.raises(InputError, match="version 99 of the api gemini"):
        build_call(model("gemini"), {"gemini": 99}, "Hello")


THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "SIGNED"}
FUNCTION = {"name": "add", "arguments": '{"a":1,  "b":2}'}
SIGNED_TURNS = {
    "anthropic": {"content": [THINKING, {"type": "text", "text": "Adding."}, USE], "stop_reason": "tool_use"},
    "openai-chat": {
        "choices": [
            {
                "message": {
                    "content": "Adding.",
                    "tool_calls": [{"id": "t1", "type": "function", "function": FUNCTION}],
                    "reasoning_details": [{"type": "reasoning.text", "text": "Hm.", "signature": "SIGNED"}],
                },
                "finish_reason": "tool_calls",
            }
        ]
    },
    "openai-responses": {
        "status": "completed",
        "output": [
            {"type": "reasoning", "content": [{"text": "Hm."}], "encrypted_content": "SIGNED"},
            {
                "type": "message",
                "phase": "commentary",
                "content": [{"type": "output_text", "text": "Adding."}],
            },
            {"type": "function_call", "call_id": "t1", **FUNCTION},
        ],
    },
    "gemini": {
        "candidates": [
            {
                "content": {
                    "parts": [
                        {"text": "Hm.", "thought": True},
                        {"text": "Adding."},
                        {"functionCall": {"name": "add", "args": USE["input"]}, "thoughtSignature": "SIGNED"},
                    ]
                },
                "finishReason": "STOP",
            }
        ]
    },
}


@pytest.mark.parametrize("api", APIS)
def test_a_message_carries_on_with_its_signature_and_goes_to_another_vendor_without(api):
    reply = call(api).reply(outcome(call(api), SIGNED_TURNS[api]))
    [use] = reply.tool_calls
    assert (reply.text, reply.stop_reason, reply.truncated) == ("Adding.", "tool_use", False)
    assert (use.name, use.arguments, reply.raw) == ("add", {"a": 1, "b": 2}, SIGNED_TURNS[api])
    messages = [
        {"role": "user", "content": "Add."},
        json.loads(json.dumps(reply.message)),
        use.result("three"),
    ]
    for other in APIS:
        sent = json.dumps(call(other, messages).intent["request"])
        assert ("SIGNED" in sent, "Hm." in sent) == (other == api, other == api)
        assert (sent.count("Adding."), sent.count("three"), "native" in sent) == (1, 1, False)


@pytest.mark.parametrize("api", APIS)
def test_an_edited_message_is_sent_as_edited(api):
    message = call(api).reply(outcome(call(api), SIGNED_TURNS[api])).message
    next(block for block in message["content"] if block["type"] == "text")["text"] = "Edited."
    sent = json.dumps(call(api, [{"role": "user", "content": "Add."}, message]).intent["request"])
    assert "Edited." in sent
    assert "Adding." not in sent


@pytest.mark.parametrize(
    ("api", "prompt", "says"),
    [
        ("anthropic", [], "A prompt is text"),
        ("anthropic", 5, "A prompt is text"),
        ("anthropic", [{"role": "user", "content": "a"}, "b"], "In a list of messages"),
        ("gemini", [{"role": "user", "content": [{"text": "a"}]}], "lacks 'type'"),
        ("gemini", [{"role": "developer", "content": "a"}], "Use `system=`"),
        ("gemini", [ToolCall("add", {}, "t1").result(3)], "must follow the message"),
        ("openai-chat", [document("https://example.org/a.pdf")], "no document by URL"),
    ],
)
def test_a_prompt_that_cannot_be_sent_is_refused(api, prompt, says):
    with pytest.raises(InputError, match=says):
        call(api, prompt)


@pytest.mark.parametrize("api", APIS)
def test_a_first_message_may_be_the_system_prompt_and_an_empty_one_is_not_sent(api):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    assert call(api, messages).intent == call(api, system="Be brief.").intent
    assert call(api, system="").intent == call(api).intent


def test_an_image_is_read_from_a_file(tmp_path):
    (path := tmp_path / "Photo.JPG").write_bytes(b"JPEG")
    assert image(path) == image(b"JPEG", "image/jpeg")
    with pytest.raises(InputError, match="kind of this image"):
        image(b"JPEG")
