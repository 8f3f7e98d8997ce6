"""Each vendor's own SDK accepts the sandbox's replies, and sends the body that we send for the same call."""

import json
from contextlib import contextmanager

import pytest
from pydantic.alias_generators import to_camel
from support.formats import ADD, NUMBERS, call, reply

from studyledger.ledger import StandIn, image
from studyledger.ledger.sandbox.server import serve
from studyledger.schemas.plan import Sandbox

KEY = "dummy-key"
PNG, PNG_BASE64 = b"\x89PNG12", "iVBORzEy"
PROMPT = [image(PNG, "image/png"), "Add these."]
SETTINGS = {"system": "Be exact.", "schema": NUMBERS, "tools": [ADD], "temperature": 1.0, "top_p": 0.5}
STREAMED = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@contextmanager
def sandbox():
    requests = []
    with serve(requests.append, StandIn(Sandbox())) as address:
        yield address, requests


def two_turns(api, **settings):
    """Our first call, which is answered by a call of the tool, and our second, which gives its result."""
    first = call(api, PROMPT, **SETTINGS, **settings)
    turn = reply(first)
    messages = [{"role": "user", "content": PROMPT}, turn.message, turn.tool_calls[0].result("5")]
    return first, call(api, messages, **SETTINGS, **settings)


def assert_same(requests, calls, change=lambda body: body):
    for request, ours in zip(requests, calls, strict=True):
        query = "".join(f"?{name}={value}" for name, value in request.query.items())
        assert request.path + query == ours.wire.prefix + ours.path
        assert change(json.loads(request.body)) == ours.intent["request"]
        assert request.headers.items() >= {**ours.headers, **ours.wire.key_headers(KEY)}.items()


@STREAMED
def test_anthropic(stream):
    import anthropic

    ours = two_turns("anthropic", stop=("END",), reasoning="low", stream=stream)
    source = {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}
    content = [{"type": "image", "source": source}, {"type": "text", "text": "Add these."}]
    messages = [{"role": "user", "content": content}]
    asked = {
        "model": "m",
        "max_tokens": 100,
        "messages": messages,
        "system": "Be exact.",
        "stop_sequences": ["END"],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": NUMBERS}},
        "tools": [{"name": "add", "description": ADD["description"], "input_schema": NUMBERS}],
        "extra_body": {"temperature": 1.0, "top_p": 0.5},
        "extra_headers": {"anthropic-version": "2023-06-01"},
    }
    with sandbox() as (address, requests):
        sdk = anthropic.Anthropic(base_url=address, api_key=KEY, _strict_response_validation=True).messages

        def ask():
            if not stream:
                return sdk.create(**asked)
            with sdk.stream(**asked) as events:
                return events.get_final_message()

        [use] = ask().content
        result = {"type": "tool_result", "tool_use_id": use.id, "content": "5"}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        answer = ask()
    assert_same(requests, ours)
    assert (answer.content[0].text, answer.stop_reason) == (reply(ours[1]).text, "end_turn")


@STREAMED
@pytest.mark.parametrize(("name", "limit"), [("gpt-5", "max_completion_tokens"), ("gpt-oss", "max_tokens")])
def test_openai_chat(stream, name, limit):
    import openai
    from openai.lib.streaming.chat import ChatCompletionStreamState

    ours = two_turns(
        "openai-chat", name=name, stop=("END",), seed=3, logprobs=2, reasoning="low", stream=stream
    )
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG_BASE64}"}}
    messages = [
        {"role": "system", "content": "Be exact."},
        {"role": "user", "content": [picture, {"type": "text", "text": "Add these."}]},
    ]
    schema = {"name": "reply", "schema": NUMBERS, "strict": True}
    with sandbox() as (address, requests):
        sdk = openai.OpenAI(base_url=f"{address}/v1", api_key=KEY, _strict_response_validation=True)

        def ask():
            answer = sdk.chat.completions.create(
                model=name,
                messages=messages,
                temperature=1.0,
                top_p=0.5,
                seed=3,
                stop=["END"],
                logprobs=True,
                top_logprobs=2,
                reasoning_effort="low",
                response_format={"type": "json_schema", "json_schema": schema},
                tools=[{"type": "function", "function": ADD}],
                **{limit: 100},
                **({"stream": True, "stream_options": {"include_usage": True}} if stream else {}),
            )
            if not stream:
                return answer.choices[0]
            state = ChatCompletionStreamState()
            for chunk in answer:
                state.handle_chunk(chunk)
            return state.get_final_completion().choices[0]

        [use] = ask().message.tool_calls
        function = {"name": use.function.name, "arguments": use.function.arguments}
        used = {"id": use.id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "", "tool_calls": [used]})
        messages.append({"role": "tool", "tool_call_id": use.id, "content": "5"})
        answer = ask()
    assert_same(requests, ours)
    assert answer.message.content == "".join(t.token for t in answer.logprobs.content) == reply(ours[1]).text


@STREAMED
def test_openai_responses(stream):
    import openai

    ours = two_turns("openai-responses", logprobs=2, reasoning="low", stream=stream)
    picture = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG_BASE64}", "detail": "auto"}
    items = [{"role": "user", "content": [picture, {"type": "input_text", "text": "Add these."}]}]
    with sandbox() as (address, requests):
        sdk = openai.OpenAI(base_url=f"{address}/v1", api_key=KEY, _strict_response_validation=True)

        def ask():
            answer = sdk.responses.create(
                model="m",
                max_output_tokens=100,
                input=items,
                instructions="Be exact.",
                temperature=1.0,
                top_p=0.5,
                include=["message.output_text.logprobs"],
                top_logprobs=2,
                reasoning={"effort": "low"},
                text={"format": {"type": "json_schema", "name": "reply", "schema": NUMBERS, "strict": True}},
                tools=[{"type": "function", "strict": False, **ADD}],
                store=False,
                **({"stream": True} if stream else {}),
            )
            return list(answer)[-1].response if stream else answer

        [use] = ask().output
        items += [use, {"type": "function_call_output", "call_id": use.call_id, "output": "5"}]
        answer = ask()
    assert_same(requests, ours)
    assert (answer.output_text, answer.status) == (reply(ours[1]).text, "completed")


@STREAMED
def test_gemini(stream):
    from google import genai
    from google.genai import types

    ours = two_turns("gemini", stop=("END",), seed=3, logprobs=2, reasoning="low", stream=stream)
    contents = [types.UserContent([types.Part.from_bytes(data=PNG, mime_type="image/png"), "Add these."])]
    add = types.FunctionDeclaration(
        name="add", description=ADD["description"], parameters_json_schema=NUMBERS
    )
    config = types.GenerateContentConfig(
        max_output_tokens=100,
        system_instruction=types.Content(parts=[types.Part(text="Be exact.")]),
        temperature=1.0,
        top_p=0.5,
        seed=3,
        stop_sequences=["END"],
        response_logprobs=True,
        logprobs=2,
        thinking_config=types.ThinkingConfig(thinking_level="low"),
        response_mime_type="application/json",
        response_json_schema=NUMBERS,
        tools=[types.Tool(function_declarations=[add])],
    )
    with sandbox() as (address, requests):
        sdk = genai.Client(
            api_key=KEY, vertexai=False, http_options={"base_url": address, "api_version": "v1beta"}
        )

        def ask():
            if stream:
                return list(sdk.models.generate_content_stream(model="m", contents=contents, config=config))
            return [sdk.models.generate_content(model="m", contents=contents, config=config)]

        [turn] = ask()
        result = types.Part.from_function_response(name=turn.function_calls[0].name, response={"output": "5"})
        contents += [turn.candidates[0].content, types.UserContent([result])]
        answer = ask()

    def in_one_spelling(body):
        """The API takes each field in two spellings, and the SDK uses both."""
        text = json.dumps(body)
        for field in ("mime_type", "parameters_json_schema", "thinking_level"):
            text = text.replace(field, to_camel(field))
        return json.loads(text)

    assert_same(requests, ours, in_one_spelling)
    assert "".join(chunk.text for chunk in answer) == reply(ours[1]).text
    assert answer[-1].candidates[0].logprobs_result.chosen_candidates
