"""The prompt and tools that a study gives, put into the one form that the wire formats translate."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from ...schemas.errors import InputError
from ...schemas.messages import Json
from .loose import as_object, objects, stated
from .reply_schema import reply_schema

Prompt = str | Sequence[str | Mapping[str, Any]]
"""Text, a list of messages, or the texts and images of one message."""


def messages_of(prompt: Any) -> list[Json]:
    """Messages in Anthropic's style. The results of one turn's tool calls become one message."""
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    items = cast("list[Any]", prompt) if isinstance(prompt, list) else []
    if not items or not all(isinstance(item, str | dict) for item in items):
        raise InputError("A prompt is text, a list of messages, or a list of texts and images.")
    have_roles = {"role" in as_object(item) for item in items}
    if True not in have_roles:
        items = [{"role": "user", "content": items}]
    messages: list[Json] = []
    for item in items:
        if isinstance(item, str):
            raise InputError('In a list of messages, write a text as {"role": "user", "content": text}.')
        message = _in_one_style(item)
        if messages and _holds_only_results(messages[-1]) and _holds_only_results(message):
            messages[-1]["content"] += message["content"]
        else:
            messages.append(message)
    return messages


def tools_of(tools: Any) -> list[Json]:
    """Tools in Anthropic's style. One without a name, or of a vendor's own type, stays as it is."""
    if not isinstance(tools, list | tuple) or not all(isinstance(t, dict) for t in cast("Any", tools)):
        raise InputError('`tools` is a list, such as [{"name": …, "description": …, "parameters": schema}].')
    return [_tool(tool) for tool in cast("Sequence[Json]", tools)]


def is_function(tool: Json) -> bool:
    return "input_schema" in tool


def blocks_of(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return objects(content)


def text_of(content: Any) -> str:
    blocks = blocks_of(content)
    return "".join([b["text"] for b in blocks if b.get("type") == "text" and isinstance(b.get("text"), str)])


def only_text(content: Any, what: str) -> str:
    blocks = blocks_of(content)
    if any(block.get("type") != "text" for block in blocks):
        raise InputError(f"With this api, {what} can hold only text.")
    return "\n\n".join(block["text"] for block in blocks)


def _tool(tool: Json) -> Json:
    given = dict(as_object(tool.get("function")) or tool)
    if (
        given.pop("type", "function") not in ("function", "custom")
        or "name" not in given
        or "format" in given
    ):
        return tool
    schema = given.pop("parameters", None) or given.pop("input_schema", None)
    named = stated(name=given.pop("name"), description=given.pop("description", None))
    return {
        **named,
        "input_schema": reply_schema(schema or {"type": "object", "properties": {}}).json,
        **given,
    }


def _in_one_style(message: Json) -> Json:
    content = message.get("content")
    if isinstance(content, list):
        message = {**message, "content": (content := [_block(part) for part in cast("list[Any]", content)])}
    if message.get("role") == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}
        return {"role": "user", "content": [result]}
    return message


def _block(part: Any) -> Any:
    return {"type": "text", "text": part} if isinstance(part, str) else part


def _holds_only_results(message: Json) -> bool:
    return {block.get("type") for block in blocks_of(message.get("content"))} == {"tool_result"}
