"""Google's Gemini API."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ....schemas.errors import InputError
from ....schemas.messages import Json, Logprob, media_type_of
from ..conversation import blocks_of, is_function, only_text
from ..loose import as_object, at, count, first, label, objects, parsed_object, stated
from ..prices import Usage
from .streams import overlay
from .wire import Answer, Ask, WireFormat, lacking, logprob, native_turn, stop_reason, text_block, tool_block

if TYPE_CHECKING:
    from ....schemas.models import Model

_NAME = "gemini"
_NO_ID = "unnumbered_"
"""Begins the id that is made up for a tool call that came without one. It is not sent back."""


def _objections(model: "Model") -> Iterator[str]:
    yield from lacking(model, "cache", "max_tokens_field")
    if model.reasoning in ("xhigh", "max"):
        yield 'its highest `reasoning` is "high"'
    if model.seed is not None and not -(2**31) <= model.seed < 2**31:
        yield "its `seed` must fit 32 bits"
    if len(model.stop) > 5:
        yield "it takes at most 5 texts in `stop`"


def _path(name: str, streamed: bool) -> str:
    resource = name if name.startswith(("models/", "tunedModels/")) else f"models/{name}"
    folder, _, name = resource.partition("/")
    action = "streamGenerateContent?alt=sse" if streamed else "generateContent"
    # The SDK's default is /v1, which lacks some models.
    return f"/v1beta/{folder}/{quote(name, safe='')}:{action}"


def _request(model: "Model", ask: Ask) -> Json:
    system = None if ask.system is None else {"parts": [{"text": only_text(ask.system, "`system`")}]}
    functions = [
        stated(
            name=tool["name"], description=tool.get("description"), parametersJsonSchema=tool["input_schema"]
        )
        for tool in ask.tools
        if is_function(tool)
    ]
    tools = [{"functionDeclarations": functions}] if functions else []
    return stated(
        contents=list(_contents(ask.messages)),
        systemInstruction=system,
        tools=[*tools, *(tool for tool in ask.tools if not is_function(tool))] or None,
        generationConfig=stated(
            maxOutputTokens=model.max_tokens,
            temperature=model.temperature,
            topP=model.top_p,
            seed=model.seed,
            stopSequences=list(model.stop) or None,
            responseLogprobs=bool(model.logprobs) or None,
            logprobs=None if isinstance(model.logprobs, bool) else model.logprobs,
            thinkingConfig=_thinking(model.reasoning),
            responseMimeType=None if ask.schema is None else "application/json",
            responseJsonSchema=ask.schema,
        ),
    )


def _thinking(reasoning: str | int | None) -> Json | None:
    if isinstance(reasoning, int) or reasoning == "none":
        return {"thinkingBudget": 0 if reasoning == "none" else reasoning}
    return {"thinkingLevel": reasoning.upper()} if reasoning else None


def _contents(messages: list[Json]) -> Iterator[Json]:
    tool_names: dict[str, str] = {}
    for message in messages:
        blocks = blocks_of(message.get("content"))
        tool_names |= {block["id"]: block["name"] for block in blocks if block["type"] == "tool_use"}
        if native := native_turn(message, _NAME):
            yield from native
        elif "parts" in message:
            yield message
        elif message["role"] not in ("user", "assistant"):
            raise InputError(f"The api gemini has no role {message['role']!r}. Use `system=`.")
        else:
            parts = [
                _part(b, tool_names) for b in blocks if b["type"] not in ("thinking", "redacted_thinking")
            ]
            yield {"role": "model" if message["role"] == "assistant" else "user", "parts": parts}


def _part(block: Json, tool_names: dict[str, str]) -> Json:
    match block["type"], at(block, "source", "type"):
        case "text", _:
            return {"text": block["text"]}
        case "image" | "document", "base64":
            return {
                "inlineData": {"mimeType": block["source"]["media_type"], "data": block["source"]["data"]}
            }
        case "image" | "document", "url":
            url = block["source"]["url"]
            kind = block["source"].get("media_type") or media_type_of(url)
            return {"fileData": stated(mimeType=kind, fileUri=url)}
        case "tool_use", _:
            return {"functionCall": stated(id=_sent_id(block["id"]), name=block["name"], args=block["input"])}
        case "tool_result", _:
            id, text = block["tool_use_id"], only_text(block.get("content"), "a tool's result")
            if id not in tool_names:
                raise InputError("A tool's result must follow the message that called it: `reply.message`.")
            result = {"error" if block.get("is_error") else "output": text}
            return {"functionResponse": stated(id=_sent_id(id), name=tool_names[id], response=result)}
        case kind, _:
            raise InputError(f"The api gemini takes no such block of type {kind!r}.")


def _sent_id(id: str) -> str | None:
    return None if id.startswith(_NO_ID) else id


def _read(body: Json) -> Answer:
    candidate, blocks = first(body.get("candidates")), list[Json]()
    parts = objects(at(candidate, "content", "parts"))
    for index, part in enumerate(parts):
        if call := as_object(part.get("functionCall")):
            id = call.get("id") or f"{_NO_ID}{index}"
            blocks.append(tool_block(id, call.get("name"), parsed_object(call.get("args", {}))))
        elif not part.get("thought"):
            blocks += text_block(part.get("text"))
    prompt_blocked = at(body, "promptFeedback", "blockReason")
    return Answer(
        is_reply=bool(candidate),
        model=label(body.get("modelVersion")),
        stop_reason="content_filter"
        if prompt_blocked
        else stop_reason(candidate.get("finishReason"), blocks),
        usage=_usage(as_object(body.get("usageMetadata"))),
        blocks=blocks,
        native=[{"role": "model", "parts": parts}],
        logprobs=_logprobs(candidate.get("logprobsResult")) or None,
    )


def _usage(usage: Json) -> Usage:
    """The prompt's count includes cached tokens, and the reply's excludes thinking. A zero is left out."""

    def tokens(name: str) -> int:
        return count(usage.get(f"{name}TokenCount")) or 0

    if count(usage.get("promptTokenCount")) is None:
        return Usage(None, None)
    return Usage(
        input=count(max(tokens("prompt") - tokens("cachedContent"), 0) + tokens("toolUsePrompt")),
        output=count(tokens("candidates") + tokens("thoughts")),
        cache_read=tokens("cachedContent"),
        reasoning=tokens("thoughts"),
    )


def _logprobs(result: Any) -> list[Logprob]:
    places = zip_longest(objects(at(result, "chosenCandidates")), objects(at(result, "topCandidates")))
    return [
        token
        for chosen, top in places
        for token in logprob(chosen or {}, at(top, "candidates"), "logProbability", missing=0.0)
    ]


def _join_stream(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    candidate: Json = {}
    parts: list[Json] = []
    for event in events:
        overlay(body, event)
        piece = dict(first(event.get("candidates")))
        for part in objects(at(piece.pop("content", None), "parts")):
            # A part with a signature must go back as it came, so only plain texts are joined.
            last = parts[-1] if parts else {}
            if last.keys() == part.keys() and part.keys() - {"thought"} == {"text"}:
                last["text"] += part["text"]
            else:
                parts.append(dict(part))
        for name, entries in as_object(piece.pop("logprobsResult", None)).items():
            candidate.setdefault("logprobsResult", {}).setdefault(name, []).extend(objects(entries))
        overlay(candidate, piece)
    if parts or candidate:
        body["candidates"] = [{"content": {"role": "model", "parts": parts}, **candidate}]
    return body, bool(candidate.get("finishReason") or at(body, "promptFeedback", "blockReason"))


_SETTINGS = (
    *("maxOutputTokens", "temperature", "topP", "seed", "stopSequences", "responseLogprobs", "logprobs"),
    "candidateCount",
)

GEMINI = WireFormat(
    name=_NAME,
    version=1,
    address="https://generativelanguage.googleapis.com",
    address_variable="GOOGLE_GEMINI_BASE_URL",
    key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    key_headers=lambda key: {"x-goog-api-key": key},
    path=_path,
    conversation="contents",
    reserved=(
        *("model", "contents", "systemInstruction"),
        *(f"generationConfig.{name}" for name in _SETTINGS),
    ),
    objections=_objections,
    request=_request,
    read=_read,
    join_stream=_join_stream,
)
