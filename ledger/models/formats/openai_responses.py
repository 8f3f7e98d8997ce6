"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ....schemas.messages import Json, Logprob
from ..conversation import blocks_of, is_function, only_text, text_of
from ..loose import at, label, objects, parsed_object, stated
from . import openai
from .wire import Answer, Ask, WireFormat, data_url, native_turn, stop_reason, text_block, tool_block

if TYPE_CHECKING:
    from ....schemas.models import Model

_NAME = "openai-responses"


def _objections(model: "Model") -> Iterator[str]:
    yield from openai.objections(model, "seed", "stop", "max_tokens_field")
    if model.max_tokens < 16:
        yield "its `max_tokens` is at least 16"


def _request(model: "Model", ask: Ask) -> Json:
    schema = None if ask.schema is None else openai.schema_format(ask.schema)
    # A tool is strict here unless it says otherwise, which makes every argument a required one.
    tools = [
        {"type": "function", "strict": False, **openai.function(tool)} if is_function(tool) else tool
        for tool in ask.tools
    ]
    return stated(
        model=model.name,
        max_output_tokens=model.max_tokens,
        input=[item for message in ask.messages for item in _items(message)],
        instructions=None if ask.system is None else only_text(ask.system, "`system`"),
        temperature=model.temperature,
        top_p=model.top_p,
        include=["message.output_text.logprobs"] if model.logprobs else None,
        top_logprobs=openai.top_logprobs(model),
        reasoning=stated(effort=model.reasoning) or None,
        text=schema and {"format": {"type": "json_schema", **schema}},
        tools=tools or None,
        # Otherwise OpenAI keeps every conversation, which no other format does.
        store=None if "store" in (model.extra or {}) else False,
        stream=ask.stream or None,
    )


def _items(message: Json) -> Iterator[Json]:
    if (native := native_turn(message, _NAME)) is not None:
        yield from native
        return
    if "type" in message or not isinstance(message.get("content"), list):
        yield message
        return
    parts, calls = list[Json](), list[Json]()
    for block in blocks_of(message["content"]):
        if block["type"] == "tool_result":
            output = only_text(block.get("content"), "a tool's result")
            yield {"type": "function_call_output", "call_id": block["tool_use_id"], "output": output}
        elif block["type"] == "tool_use":
            call = {"call_id": block["id"], "name": block["name"], "arguments": openai.arguments(block)}
            calls.append({"type": "function_call", **call})
        elif block["type"] not in ("thinking", "redacted_thinking"):
            parts.append(block)
    if parts:
        content = text_of(parts) if message["role"] == "assistant" else [_part(block) for block in parts]
        yield {"role": message["role"], "content": content}
    yield from calls


def _part(block: Json) -> Json:
    match block["type"]:
        case "text":
            return {"type": "input_text", "text": block["text"]}
        case "image":
            return {"type": "input_image", "image_url": data_url(block["source"]), "detail": "auto"}
        case "document" if block["source"]["type"] == "url":
            return {"type": "input_file", "file_url": block["source"]["url"]}
        case "document":
            return {
                "type": "input_file",
                "filename": openai.FILE_NAME,
                "file_data": data_url(block["source"]),
            }
        case _:
            return block


def _read(body: Json) -> Answer:
    output, blocks, logprobs, refused = objects(body.get("output")), list[Json](), list[Logprob](), False
    has_an_answer = any(
        item.get("type") == "message" and item.get("phase") != "commentary" for item in output
    )
    for item in output:
        if has_an_answer and item.get("phase") == "commentary":  # Like thinking, it is no part of the text.
            continue
        if item.get("type") == "function_call":
            blocks.append(
                tool_block(item.get("call_id"), item.get("name"), parsed_object(item.get("arguments")))
            )
        for part in objects(item.get("content")) if item.get("type") == "message" else ():
            refused = refused or part.get("type") == "refusal"
            blocks += text_block(part.get("text"))
            logprobs += openai.read_logprobs(part.get("logprobs"))
    reason = stop_reason(at(body, "incomplete_details", "reason") or body.get("status"), blocks)
    return Answer(
        is_reply=isinstance(body.get("output"), list) and body.get("status") != "failed",
        model=label(body.get("model")),
        stop_reason="refusal" if refused else reason,
        usage=openai.read_usage(body.get("usage"), "input_tokens", "output_tokens"),
        blocks=blocks,
        native=[_without_logprobs(item) for item in output],
        logprobs=logprobs or None,
    )


def _without_logprobs(item: Json) -> Json:
    if item.get("type") != "message":
        return item
    parts = objects(item.get("content"))
    return {**item, "content": [{name: p[name] for name in p if name != "logprobs"} for p in parts]}


def _join_stream(events: Iterable[Json]) -> tuple[Json, bool]:
    """The last event holds the whole reply. The others matter only if that never comes."""
    body: Json = {}
    done, pieces = list[Json](), list[str]()
    for event in events:
        match event.get("type", "error"):
            case "response.completed" | "response.incomplete" | "response.failed":
                last = event["response"]
                return {**last, "output": last.get("output") or done}, True
            case "response.created":
                body.update(event["response"])
            case "response.output_item.done":
                done.append(event["item"])
                pieces.clear()
            case "response.output_text.delta":
                pieces.append(event["delta"])
            case "error":
                body["error"] = event.get("error") or event
            case _:
                pass
    if pieces:
        text = {"type": "output_text", "text": "".join(pieces)}
        done.append({"type": "message", "role": "assistant", "status": "incomplete", "content": [text]})
    return {**body, "output": done}, False


OPENAI_RESPONSES = WireFormat(
    name=_NAME,
    version=1,
    **openai.VENDOR,
    path=lambda name, streamed: "/responses",
    conversation="input",
    reserved=(
        *("model", "max_output_tokens", "input", "instructions", "temperature", "top_p", "top_logprobs"),
        *("reasoning.effort", "stream", "background"),
    ),
    objections=_objections,
    request=_request,
    read=_read,
    join_stream=_join_stream,
    reports_cuts=False,  # Ollama does not.
)
