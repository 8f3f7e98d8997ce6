"""OpenAI's Chat Completions API, which vLLM, Ollama, llama.cpp, OpenRouter and Azure also serve."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ....schemas.errors import InputError
from ....schemas.messages import Json
from ..conversation import blocks_of, is_function, only_text, text_of
from ..loose import as_object, at, first, label, objects, parsed_object, stated
from . import openai
from .streams import overlay
from .wire import (
    BLOCKS,
    Answer,
    Ask,
    WireFormat,
    data_url,
    native_turn,
    stop_reason,
    text_block,
    tool_block,
)

if TYPE_CHECKING:
    from ....schemas.models import Model

_NAME = "openai-chat"
# OpenAI's newer models refuse `max_tokens`, and Ollama silently ignores `max_completion_tokens`.
_OPENAI_MODEL = re.compile(r"(?:ft:)?(?:gpt-\d|o\d|chatgpt-|codex-)")
_ECHOED = ("tool_calls", "reasoning", "reasoning_content", "reasoning_details", "extra_content")
_COME_IN_PIECES = ("content", "refusal", "reasoning", "reasoning_content", "arguments", "text", "summary")


def _request(model: "Model", ask: Ask) -> Json:
    system = [] if ask.system is None else [{"role": "system", "content": only_text(ask.system, "`system`")}]
    limit = "max_completion_tokens" if _OPENAI_MODEL.match(model.name) else "max_tokens"
    schema = None if ask.schema is None else openai.schema_format(ask.schema)
    tools = [{"type": "function", "function": openai.function(t)} if is_function(t) else t for t in ask.tools]
    return stated(
        model=model.name,
        **{model.max_tokens_field or limit: model.max_tokens},
        messages=[*system, *(sent for message in ask.messages for sent in _messages(message))],
        temperature=model.temperature,
        top_p=model.top_p,
        seed=model.seed,
        stop=list(model.stop) or None,
        logprobs=bool(model.logprobs) or None,
        top_logprobs=openai.top_logprobs(model),
        reasoning_effort=model.reasoning,
        response_format=schema and {"type": "json_schema", "json_schema": schema},
        tools=tools or None,
        stream=ask.stream or None,
        stream_options={"include_usage": True} if ask.stream else None,
    )


def _messages(message: Json) -> Iterator[Json]:
    if native := native_turn(message, _NAME):
        yield from native
        return
    if not isinstance(message.get("content"), list):
        yield message
        return
    parts, calls, results = list[Json](), list[Json](), list[Json]()
    for block in blocks_of(message["content"]):
        if block["type"] == "tool_result":
            content = only_text(block.get("content"), "a tool's result")
            results.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": content})
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": openai.arguments(block)}
            calls.append({"id": block["id"], "type": "function", "function": function})
        elif block["type"] not in ("thinking", "redacted_thinking"):
            parts.append(_part(block))
    yield from results
    if message["role"] == "assistant":
        yield {"role": "assistant", "content": text_of(parts), **stated(tool_calls=calls or None)}
    elif parts or not results:
        yield {"role": message["role"], "content": parts}


def _part(block: Json) -> Json:
    match block["type"]:
        case "text":
            return {"type": "text", "text": block["text"]}
        case "image":
            return {"type": "image_url", "image_url": {"url": data_url(block["source"])}}
        case "document" if block["source"]["type"] == "url":
            raise InputError("The api openai-chat takes no document by URL. Give the file itself.")
        case "document":
            file = {"filename": openai.FILE_NAME, "file_data": data_url(block["source"])}
            return {"type": "file", "file": file}
        case _:
            return block


def _read(body: Json) -> Answer:
    choice = first(body.get("choices"))
    message = as_object(choice.get("message"))
    blocks = text_block(text_of(message.get("content")))
    for call in objects(message.get("tool_calls")):
        function = as_object(call.get("function"))
        blocks.append(
            tool_block(call.get("id"), function.get("name"), parsed_object(function.get("arguments")))
        )
    reason = stop_reason(choice.get("finish_reason"), blocks)
    if (upstream := stop_reason(choice.get("native_finish_reason"))) in (*BLOCKS, "max_tokens"):
        reason = upstream  # OpenRouter passes on what the vendor said.
    echoed = {name: message[name] for name in _ECHOED if message.get(name)}
    return Answer(
        is_reply=isinstance(choice.get("message"), dict) and reason != "error",
        model=label(body.get("model")),
        stop_reason="refusal" if message.get("refusal") else reason,
        usage=openai.read_usage(body.get("usage"), "prompt_tokens", "completion_tokens"),
        blocks=blocks,
        native=[{"role": "assistant", "content": message.get("content") or "", **echoed}],
        logprobs=openai.read_logprobs(at(choice, "logprobs", "content")) or None,
    )


def _join_stream(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    message: Json = {"role": "assistant", "content": None, "refusal": None}
    choice: Json = {"index": 0, "message": message, "logprobs": None, "finish_reason": None}
    for event in events:
        overlay(body, {name: value for name, value in event.items() if value != ""})
        piece = dict(first(event.get("choices")))
        _extend(message, piece.pop("delta", None) or {})
        if entries := at(piece.pop("logprobs", None), "content"):
            choice["logprobs"] = choice["logprobs"] or {"content": []}
            choice["logprobs"]["content"] += entries
        overlay(choice, piece)
    for call in message.get("tool_calls") or ():
        call.pop("index", None)
    return {**body, "object": "chat.completion", "choices": [choice]}, bool(choice["finish_reason"])


def _extend(whole: Json, delta: Json) -> None:
    for name, piece in delta.items():
        if isinstance(piece, str) and name in _COME_IN_PIECES:
            whole[name] = (whole.get(name) or "") + piece
        elif isinstance(piece, dict):
            _extend(whole.setdefault(name, {}), as_object(piece))
        elif isinstance(piece, list):
            for item in objects(piece):
                _extend(_item_for(whole.setdefault(name, []), item), item)
        elif piece is not None and not (piece == "" and name in whole):
            whole[name] = piece


def _item_for(items: list[Json], piece: Json) -> Json:
    """The tool call, or block of reasoning, that a piece continues. Some servers give all the same index."""

    def agrees(item: Json, name: str) -> bool:
        values: tuple[Any, ...] = (item.get(name), piece.get(name))
        return values[0] == values[1] or None in values or "" in values

    for item in reversed(items):
        if "index" in piece and all(agrees(item, name) for name in ("index", "id", "type")):
            return item
    items.append({})
    return items[-1]


OPENAI_CHAT = WireFormat(
    name=_NAME,
    version=1,
    **openai.VENDOR,
    path=lambda name, streamed: "/chat/completions",
    conversation="messages",
    reserved=(
        *("model", "max_tokens", "max_completion_tokens", "messages", "temperature", "top_p", "seed", "stop"),
        *("logprobs", "top_logprobs", "reasoning_effort", "stream", "stream_options", "n", "best_of"),
        *("n_predict", "models"),
    ),
    objections=openai.objections,
    request=_request,
    read=_read,
    join_stream=_join_stream,
)
