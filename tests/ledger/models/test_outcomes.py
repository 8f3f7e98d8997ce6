"""Blocks, refusals, cuts and failures mean the same in every format."""

import json
from copy import deepcopy
from random import Random

import pytest
from support.formats import ADD, APIS, Rating, answered, call, outcome, reply, simulated

from studyledger.ledger.log.format import MAX_EVENT_BYTES
from studyledger.ledger.models.failures import failure_of
from studyledger.ledger.models.outcomes import is_pinned_model
from studyledger.ledger.models.received import MAX_BODY_BYTES, Silence

every_api = pytest.mark.parametrize("api", APIS)
SSE = {"content-type": "text/event-stream"}
FILTER = "Output blocked by content filtering policy"
ANTHROPICS = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": FILTER}})


def body(api, reason, text="Hi"):
    return {
        "anthropic": {"content": [{"type": "text", "text": text}], "stop_reason": reason},
        "openai-chat": {"choices": [{"message": {"content": text}, "finish_reason": reason}]},
        "openai-responses": {
            "status": "incomplete",
            "incomplete_details": {"reason": reason},
            "output": [{"type": "message", "content": [{"type": "output_text", "text": text}]}],
        },
        "gemini": {"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": reason}]},
    }[api]


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_whole_cut_and_blocked_replies_are_told_apart(api, stream):
    asked = call(api, stream=stream, max_tokens=16)
    whole, cut = reply(asked, lambda call: "Short."), reply(asked, lambda call: "Long. " * 30)
    assert (whole.text, whole.stop_reason, whole.truncated) == ("Short.", "end_turn", False)
    assert (len(cut.text), cut.stop_reason, cut.truncated) == (64, "max_tokens", True)
    assert answered(asked, block=("Hello",)).data["cause"] == "content_filter"
    assert answered(asked, refuse=("Hello",)).data["cause"] == (
        "content_filter" if api == "gemini" else "refusal"
    )


@every_api
@pytest.mark.parametrize("reason", ["something_new", "pause_turn", "model_context_window_exceeded", None])
def test_an_unknown_stop_reason_is_never_a_whole_reply(api, reason):
    event = outcome(asked := call(api, schema=Rating), body(api, reason, '{"score": 1, "reason": ""}'))
    assert (event.type, event.data["truncated"], event.data["fits_schema"]) == (
        "model.responded",
        True,
        False,
    )
    assert (asked.reply(event).truncated, asked.reply(event).value) == (True, None)


def test_a_reply_at_the_limit_is_cut_although_ollama_calls_it_completed():
    usage = {"input_tokens": 1, "output_tokens": 100}
    event = outcome(call("openai-responses"), {"status": "completed", "output": [], "usage": usage})
    assert (event.data["stop_reason"], event.data["truncated"], event.data["text"]) == (
        "max_tokens",
        True,
        "",
    )


@every_api
@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"type": "invalid_request_error", "message": FILTER}),
        (400, {"message": f"litellm.BadRequestError: AnthropicException - {ANTHROPICS}", "type": None}),
        (502, {"code": 502, "message": "Provider returned error", "metadata": {"raw": ANTHROPICS}}),
        (200, {"code": 400, "message": FILTER}),
        (400, {"code": "content_filter", "message": "The response was filtered"}),
        (400, {"code": "invalid_prompt", "message": "Your prompt was flagged as potentially violating our…"}),
        (403, {"code": 403, "message": 'm requires moderation. Your input was flagged for "violence".'}),
        (400, FILTER),
    ],
)
def test_a_filter_is_recognised_however_it_is_wrapped(api, status, error):
    event = outcome(call(api), {"error": error}, status)
    assert (event.type, event.data["cause"]) == ("model.blocked", "content_filter")


def test_a_gateway_may_give_the_filters_message_as_plain_text():
    assert outcome(call("anthropic"), f"upstream: {FILTER}".encode(), 400).type == "model.blocked"


@every_api
def test_a_reply_that_speaks_of_the_filter_is_no_block(api):
    assert outcome(call(api), body(api, "stop", FILTER)).type == "model.responded"


@pytest.mark.parametrize(
    ("api", "said", "cause"),
    [
        ("gemini", {"promptFeedback": {"blockReason": "OTHER"}}, "content_filter"),
        ("gemini", {"candidates": [{"finishReason": "RECITATION"}]}, "content_filter"),
        ("openai-responses", {"status": "failed", "error": {"code": "bio_policy"}}, "content_filter"),
        (
            "openai-chat",
            {"choices": [{"finish_reason": "stop", "native_finish_reason": "refusal"}]},
            "refusal",
        ),
    ],
)
def test_each_vendors_own_signs_of_a_block(api, said, cause):
    assert outcome(call(api), said).data["cause"] == cause


PER_DAY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
PER_MINUTE = {"violations": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel"}]}


@pytest.mark.parametrize(
    ("status", "error", "meaning"),
    [
        (429, {"type": "rate_limit_error"}, "transient free"),
        (529, {"type": "overloaded_error"}, "transient free"),
        (500, {"type": "api_error"}, "transient free own_fault"),
        (502, {}, "transient"),
        (504, {}, "transient own_fault"),
        (400, {"type": "exceed_context_size_error"}, "free own_fault"),
        (400, {"status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}, "free"),
        (401, {"type": "authentication_error"}, "free"),
        (404, {"type": "not_found_error"}, "free"),
        (402, {}, "spent_quota free"),
        (429, {"code": "project_spend_limit_exceeded"}, "spent_quota free"),
        (429, {"type": "insufficient_quota"}, "spent_quota free"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "spent_quota free"),
        (400, {"message": "You have reached your specified API usage limits."}, "spent_quota free"),
        (429, {"details": [PER_DAY, {"retryDelay": "36s"}]}, "spent_quota free wait_seconds"),
        (429, {"details": [PER_MINUTE, {"retryDelay": "1.5s"}]}, "transient free wait_seconds"),
        (200, {"code": 429, "message": "Rate limited upstream"}, "transient"),
        (200, {"code": 402, "message": "No credit"}, "spent_quota"),
        (200, {"type": "invalid_request_error"}, "own_fault"),
        (200, {"type": "authentication_error"}, ""),
    ],
)
def test_what_a_failure_means_for_the_run(status, error, meaning):
    event = outcome(call("openai-chat"), {"error": error}, status)
    assert " ".join(name for name, value in vars(failure_of(event.data)).items() if value) == meaning
    assert event.data["transient"] == ("transient" in meaning)


@pytest.mark.parametrize(
    ("silence", "free", "own_fault"),
    [
        (Silence("no reply within 120 s"), False, True),
        (Silence("ConnectTimeout", sent=False), True, False),
        (Silence("ReadError"), False, False),
    ],
)
def test_what_silence_means(silence, free, own_fault):
    failure = failure_of(call("gemini").outcome(silence, 1.0)[1])
    assert (failure.transient, failure.free, failure.own_fault) == (True, free, own_fault)


@every_api
@pytest.mark.parametrize("asked", [{"schema": Rating}, {"tools": [ADD]}], ids=["text", "tool"])
def test_a_stream_adds_up_to_the_ordinary_body_and_a_cut_one_is_never_a_whole_reply(api, asked):
    logprobs = {} if api == "anthropic" else {"logprobs": 2}
    whole, streamed = (call(api, stream=stream, **asked, **logprobs) for stream in (False, True))
    expected = reply(whole)
    assert reply(streamed) == expected
    raw = simulated(streamed).body
    for size in range(0, len(raw), 23):
        event = outcome(streamed, raw[:size], headers=SSE, ending="no byte within 9 s")
        if event.type == "model.responded":  # Only the usage, or the mark of the end, can be missing.
            found = streamed.reply(event)
            assert (found.text, found.tool_calls) == (expected.text, expected.tool_calls)
        else:
            assert (event.type, event.data["transient"], event.data["cost_usd"]) == (
                "model.failed",
                True,
                None,
            )


@every_api
def test_what_came_of_a_cut_stream_is_kept(api):
    raw = simulated(streamed := call(api, stream=True), lambda call: "a" * 64 + "b" * 64 + "c").body
    event = outcome(streamed, raw[: raw.index(b"bbb")], headers=SSE, ending="no byte within 9 s")
    assert "a" * 64 in json.dumps(event.data["response"])
    assert failure_of(event.data).own_fault


@every_api
def test_only_a_long_reply_is_streamed_unless_the_plan_says(api):
    settings = ({"max_tokens": 4096}, {"max_tokens": 4097}, {"max_tokens": 9999, "stream": False})
    assert [call(api, **each).streams for each in settings] == [False, True, False]
    assert "stream" not in json.dumps(call(api, stream=True).batch_request)


@every_api
def test_a_lone_surrogate_is_replaced_in_the_text_and_the_message(api):
    event = outcome(asked := call(api), body(api, "stop", "a\ud83d"))
    found = asked.reply(event)
    assert event.data["text"] == found.text == found.message["content"][0]["text"] == "a\ufffd"
    assert "a\ufffd" in json.dumps(call(api, [found.message]).intent, ensure_ascii=False)


def test_the_longest_reply_still_fits_a_line():
    event = outcome(asked := call("anthropic"), body("anthropic", "end_turn", "a" * (MAX_BODY_BYTES - 200)))
    assert len(json.dumps(event.data)) < MAX_EVENT_BYTES
    assert len(asked.reply(event).text) == MAX_BODY_BYTES - 200


@every_api
def test_a_body_of_any_shape_is_logged_and_read(api):
    random, odd = Random(1), [None, True, -1, 2**70, 1.5, "", "x", [], [[]], [1], {}, [{}], {"type": []}]
    asked = call(api, schema=Rating, tools=[ADD], **({} if api == "anthropic" else {"logprobs": 2}))
    bodies = [simulated(asked).body, simulated(asked, lambda call: "Yes").body]
    for _ in range(600):
        place = changed = deepcopy(random.choice(bodies))
        while True:
            name = random.choice(list(place) if isinstance(place, dict) else range(len(place)))
            if not (isinstance(place[name], dict | list) and place[name]) or random.random() < 0.2:
                break
            place = place[name]
        place[name] = random.choice(odd)
        if (event := outcome(asked, changed)).type == "model.responded":
            assert asked.reply(event).text == event.data["text"]


@pytest.mark.parametrize(
    ("pinned", "answered", "same"),
    [
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001", True),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022", True),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514", True),
        ("gpt-5", "gpt-5-2025-08-07", True),
        ("gpt-4", "gpt-4-0613", True),
        ("models/gemini-2.0-flash", "gemini-2.0-flash-001", True),
        ("llama3.3", "llama3.3:latest", True),
        ("openai/gpt-5", "gpt-5-2025-08-07", True),
        ("meta-llama/llama-3.3-70b:free", "meta-llama/llama-3.3-70b", True),
        ("smollm2", "/models/smollm2.gguf", True),
        ("claude-sonnet-4", "claude-sonnet-4-5-20250929", False),
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5", False),
        ("gpt-5", "gpt-5-mini-2025-08-07", False),
        ("gpt-5", "gpt-5.1", False),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06", False),
        ("gemini-2.5-flash", "gemini-2.5-flash-lite", False),
        ("llama3.1:8b", "llama3.1:70b", False),
        ("one/model", "other/model", False),
    ],
)
def test_which_names_are_the_pinned_model(pinned, answered, same):
    assert is_pinned_model(pinned, answered) == same


def test_commentary_is_not_joined_to_the_final_answer_but_is_sent_back():
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in (("commentary", "I will rate it up to 7."), ("final_answer", "6"))
    ]
    asked = call("openai-responses")
    answer = asked.reply(outcome(asked, {"status": "completed", "output": output}))
    assert answer.text == "6"
    assert call("openai-responses", [answer.message]).intent["request"]["input"] == output
