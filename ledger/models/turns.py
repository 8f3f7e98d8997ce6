"""The turns of a request or a reply in any of the four wire formats, for people to read.

Nothing that is stored or analysed depends on this reading, so it has no version. The formats are told apart
by their shapes. A part of an unknown shape is kept as JSON, so that nothing is hidden from the reader.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, cast

import orjson

Kind = Literal["text", "reasoning", "refusal", "tool call", "tool result", "image", "document", "other"]

_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_TURN_FIELDS = ("messages", "input", "contents")
_ROLES = {"model": "assistant", "developer": "system"}
_HIDDEN_REASONING = "(The provider did not disclose this reasoning.)"


class Part(NamedTuple):
    kind: Kind
    text: str
    """For an image, its address, which is a `data:` address if the request holds its bytes. For a document,
    its kind and size."""
    name: str = ""
    """The tool, or the id of the tool call that a result answers."""


class Turn(NamedTuple):
    role: str
    """system, user, assistant or tool."""
    parts: tuple[Part, ...]


def request_turns(request: Mapping[str, Any]) -> list[Turn]:
    """The system prompt, and then the conversation."""
    turns = [Turn("system", tuple(_parts(request[name]))) for name in _SYSTEM_FIELDS if request.get(name)]
    for name in _TURN_FIELDS:
        turns += map(_turn, _as_list(request.get(name)))
    return turns


def request_settings(request: Mapping[str, Any]) -> dict[str, Any]:
    """Everything in a request but its turns, such as the temperature and the tools on offer."""
    return {name: value for name, value in request.items() if name not in (*_SYSTEM_FIELDS, *_TURN_FIELDS)}


def reply_turns(response: Any) -> list[Turn]:
    """A turn for each candidate in a reply. An error has none."""
    match response:
        case {"choices": [*choices]}:
            answers = [_field(choice, "message") for choice in choices]
        case {"candidates": [*candidates]}:
            answers = [_field(candidate, "content") for candidate in candidates]
        case {"output": content} | {"content": content}:
            answers = [content]
        case _:
            return []
    return [Turn("assistant", parts) for answer in answers if (parts := tuple(_parts(answer)))]


def _turn(message: Any) -> Turn:
    parts = tuple(_parts(message))
    match message:
        case {"role": str(role)}:
            return Turn(_ROLES.get(role, role), parts)
        case {"type": "function_call" | "reasoning"}:
            return Turn("assistant", parts)
        case {"type": "function_call_output"}:
            return Turn("tool", parts)
        case _:
            return Turn("user", parts)


def _parts(content: Any) -> Iterator[Part]:
    """The parts of a text, a block, a whole message, or a list of these."""
    for block in _as_list(content):
        match block:
            case str():
                yield Part("text", block)
            case {"text": str(text), "thought": True} | {"type": "thinking", "thinking": str(text)}:
                yield Part("reasoning", text or _HIDDEN_REASONING)
            case {"type": "reasoning" | "redacted_thinking"}:
                said = [*_parts(_field(block, "summary")), *_parts(_field(block, "content"))]
                yield Part("reasoning", "\n\n".join(part.text for part in said) or _HIDDEN_REASONING)
            case {"text": str(text)}:
                yield Part("text", text)
            case {"type": "refusal", "refusal": str(text)}:
                yield Part("refusal", text)
            case (
                {"type": "tool_use" | "server_tool_use", "name": str(name), "input": arguments}
                | {"type": "function_call", "name": str(name), "arguments": arguments}
                | {"function": {"name": str(name), "arguments": arguments}}
            ):
                yield Part("tool call", as_json_text(arguments), name)
            case {"functionCall": {"name": str(name)} as call}:
                yield Part("tool call", as_json_text(_field(call, "args") or {}), name)
            case {"functionResponse": {"name": str(name), "response": result}}:
                yield Part("tool result", as_json_text(result), name)
            case (
                {"type": "tool_result", "tool_use_id": str(name), "content": result}
                | {"type": "function_call_output", "call_id": str(name), "output": result}
                | {"role": "tool", "tool_call_id": str(name), "content": result}
            ):
                for part in _parts(result):
                    yield Part("tool result", part.text, name) if part.kind == "text" else part
            case {"parts": parts}:
                yield from _parts(parts)
            case {"role": _} | {"type": "message"}:
                yield from _message_parts(block)
            case _:
                yield _attachment(block) or Part("other", as_json_text(block))


def _message_parts(message: Any) -> Iterator[Part]:
    """OpenAI's chat format keeps reasoning, a refusal and tool calls beside the content."""
    thought = _field(message, "reasoning") or _field(message, "reasoning_content")
    yield from (
        Part("reasoning", part.text) for part in _parts(thought or _field(message, "reasoning_details"))
    )
    yield from _parts(_field(message, "content"))
    yield from (Part("refusal", part.text) for part in _parts(_field(message, "refusal")))
    yield from _parts(_field(message, "tool_calls"))


def _attachment(block: Any) -> Part | None:
    match block:
        case (
            {"source": {"type": "base64", "media_type": str(kind), "data": str(data)}}
            | {"inlineData": {"mimeType": str(kind), "data": str(data)}}
            | {"inline_data": {"mime_type": str(kind), "data": str(data)}}
        ):
            if not kind.startswith("image/"):
                return _document(kind, data)
            # Google's SDK writes base64 in the alphabet that is safe in addresses.
            return Part("image", f"data:{kind};base64,{data.replace('-', '+').replace('_', '/')}")
        case (
            {"type": "image", "source": {"url": str(address)}}
            | {"image_url": {"url": str(address)}}
            | {"image_url": str(address)}
        ):
            return Part("image", address)
        case {"file": {"file_data": str(address)}} | {"file_data": str(address)}:
            kind, _, data = address.removeprefix("data:").rpartition(";base64,")
            return _document(kind, data)
        case _:
            return None


def _document(kind: str, base64: str) -> Part:
    return Part(
        "document",
        f"{kind or 'A file'}, {len(base64.rstrip('=')) * 3 // 4:,} bytes. The ledger holds all of it.",
    )


def as_json_text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    try:
        return value if isinstance(value, str) else orjson.dumps(value).decode()
    except TypeError:
        return "(This value cannot be shown. See the raw event.)"


def _as_list(value: Any) -> list[Any]:
    return cast("list[Any]", value) if isinstance(value, list) else [] if value is None else [value]


def _field(value: Any, name: str) -> Any:
    return cast("dict[str, Any]", value).get(name) if isinstance(value, dict) else None
