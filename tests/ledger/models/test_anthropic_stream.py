"""A stream is put together as the SDK does it, and nothing in it is lost."""

import json

import anthropic
import pytest
from support.record_server import ASK, KEY, MESSAGE, STREAM, provider, sse, streamed

from studyledger.ledger.models.formats import wire_format
from studyledger.ledger.models.formats.streams import assemble

WIRE = wire_format("anthropic")


def block(index, start, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *[{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas],
        {"type": "content_block_stop", "index": index, **stop},
    ]


def message(*middle):
    return [STREAM[0], *middle, *STREAM[-2:]]


def assembled(items):
    return json.loads(assemble(WIRE, sse(items), "it ended"))


def tool(*pieces, **stop):
    start = {"type": "tool_use", "id": "t", "name": "f", "input": {}}
    return block(0, start, *[{"type": "input_json_delta", "partial_json": piece} for piece in pieces], **stop)


def test_thinking_tools_and_citations_agree_with_the_sdks_own_message():
    citation = {"type": "char_location", "cited_text": "x", "document_index": 0}
    items = message(
        *tool("", '{"a": [1', ', "é"]}'),
        *block(
            1,
            {"type": "thinking", "thinking": "", "signature": ""},
            *[{"type": "thinking_delta", "thinking": piece} for piece in ("Hm", "m")],
            {"type": "signature_delta", "signature": "s"},
        ),
        *block(
            2,
            {"type": "text", "text": ""},
            {"type": "citations_delta", "citation": citation},
            {"type": "text_delta", "text": "a\u2028\r\n\nb"},
        ),
    )
    with provider(streamed(items)) as (address, _):
        client = anthropic.Anthropic(base_url=address, api_key=KEY)
        with client.messages.stream(**ASK) as stream:
            theirs = stream.get_final_message().to_dict(exclude_none=True)
    assert assembled(items) == {**theirs, "stop_sequence": None}


def test_every_cut_of_a_stream_is_marked_as_cut():
    whole = sse(STREAM)
    for size in range(len(whole)):
        kept = assemble(WIRE, whole[:size], "it ended")
        assert kept == whole[:size] or json.loads(kept)["error"] == {
            "message": "the stream broke off: it ended"
        }
    assert json.loads(assemble(WIRE, whole.replace(b"\n", b"\r\n"), "")) == MESSAGE


def test_a_character_split_between_two_deltas_is_whole():
    halves = [{"type": "text_delta", "text": half} for half in ("\ud83d", "\ude00")]
    assert assembled(message(*block(0, {"type": "text", "text": ""}, *halves)))["content"][0]["text"] == "😀"


def test_an_unfinished_tool_call_stays_text():
    assert assembled(message(*tool('{"a": "b')))["content"][0]["partial_json"] == '{"a": "b'
    fallback = {"type": "fallback", "to": {"model": "m-2"}}
    found = assembled(message(*tool('{"a', incomplete=True), *block(0, fallback)))
    assert (found["content"], found["model"]) == ([fallback], "m-2")
    assert found["incomplete_content"][0]["partial_json"] == '{"a'


def test_unknown_events_and_deltas_are_kept():
    delta, event = {"type": "new_delta", "x": 1}, {"type": "new_event"}
    found = assembled(message(*block(0, {"type": "text", "text": ""}, delta), event))
    assert (found["content"][0]["unknown_deltas"], found["unknown_events"]) == ([delta], [event])


@pytest.mark.parametrize(
    "raw", [b"<html>", b"data: {\n\n", b"data: 1\n\n", b"data: \xff\n\n", sse(STREAM[3:])]
)
def test_what_is_no_stream_of_a_message_is_kept_as_it_came(raw):
    assert assemble(WIRE, raw, "it ended") == raw
