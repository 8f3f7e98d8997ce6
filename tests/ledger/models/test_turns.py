import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.formats import APIS, answered, call

from studyledger.ledger.models.turns import Part, reply_turns, request_settings, request_turns

IMAGE = "data:image/png;base64,a+b/"
CALL = '{"city":"Oslo"}'
ANTHROPIC = [
    {"type": "thinking", "thinking": "Hmm.", "signature": "s"},
    {"type": "text", "text": "I will look."},
    {"type": "tool_use", "id": "1", "name": "weather", "input": {"city": "Oslo"}},
]
CHAT = {
    "role": "assistant",
    "reasoning_content": "Hmm.",
    "content": "I will look.",
    "refusal": None,
    "tool_calls": [{"id": "1", "type": "function", "function": {"name": "weather", "arguments": CALL}}],
}
RESPONSES = [
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}], "encrypted_content": "x"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "I will look."}]},
    {"type": "function_call", "call_id": "1", "name": "weather", "arguments": CALL},
]
GEMINI = {
    "role": "model",
    "parts": [
        {"text": "Hmm.", "thought": True},
        {"text": "I will look."},
        {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}, "thoughtSignature": "s"},
    ],
}
REPLIES = {
    "anthropic": {"content": ANTHROPIC},
    "openai-chat": {"choices": [{"message": CHAT}]},
    "openai-responses": {"output": RESPONSES},
    "gemini": {"candidates": [{"content": GEMINI}]},
}
REQUESTS = {
    "anthropic": {
        "system": "Be brief.",
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "a+b/"}}
                ],
            },
            {"role": "assistant", "content": ANTHROPIC},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": '{"c":3}'}]},
        ],
    },
    "openai-chat": {
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": IMAGE}}]},
            CHAT,
            {"role": "tool", "tool_call_id": "1", "content": '{"c":3}'},
        ]
    },
    "openai-responses": {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_image", "image_url": IMAGE}]},
            *RESPONSES,
            {"type": "function_call_output", "call_id": "1", "output": '{"c":3}'},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "a-b_"}}]},
            GEMINI,
            {"role": "user", "parts": [{"functionResponse": {"name": "1", "response": {"c": 3}}}]},
        ],
    },
}
SAID = (Part("reasoning", "Hmm."), Part("text", "I will look."), Part("tool call", CALL, "weather"))


@pytest.mark.parametrize("api", REQUESTS)
def test_one_conversation_reads_the_same_in_every_format(api):
    request = {**REQUESTS[api], "seed": 1}
    turns = request_turns(request)
    assert [part for turn in turns for part in turn.parts] == [
        Part("text", "Be brief."),
        Part("image", IMAGE),
        *SAID,
        Part("tool result", '{"c":3}', "1"),
    ]
    assert [turn.role for turn in turns[:3]] == ["system", "user", "assistant"]
    assert request_settings(request) == {"seed": 1}
    assert reply_turns(REPLIES[api]) == [("assistant", SAID)]


@pytest.mark.parametrize("api", APIS)
def test_what_a_wire_format_sends_and_the_stand_in_answers_can_be_read(api):
    source = {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}
    content = [{"type": "document", "source": source}, {"type": "text", "text": "Read it."}]
    made = call(api, [{"role": "user", "content": content}], system="Be brief.")
    assert request_turns(made.intent["request"]) == [
        ("system", (Part("text", "Be brief."),)),
        (
            "user",
            (
                Part("document", "application/pdf, 4 bytes. The ledger holds all of it."),
                Part("text", "Read it."),
            ),
        ),
    ]
    response = answered(made, lambda asked: "Done.").data["response"]
    assert reply_turns(response) == [("assistant", (Part("text", "Done."),))]


def test_a_part_of_an_unknown_shape_is_shown_as_json():
    assert reply_turns({"content": [{"type": "song", "notes": [1]}]})[0].parts == (
        Part("other", '{"type":"song","notes":[1]}'),
    )


NAMES = ["content", "parts", "role", "type", "text", "choices", "message", "messages", "summary", "reasoning"]
VALUES = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(NAMES),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3))
def test_a_body_of_any_shape_gives_text(body):
    turns = [*request_turns(body), *reply_turns(body)]
    assert all(isinstance(part.text, str) for turn in turns for part in turn.parts)
