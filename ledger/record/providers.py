"""Which of a program's requests are calls to a model, and which others come from a vendor's SDK."""

import re
from typing import Any, NamedTuple

from .recorder import content_of

_GEMINI = re.compile(r"/(?:models|tunedModels|endpoints)/([^:]+):(?:generateContent|streamGenerateContent)$")
_APIS = {"/v1/messages": "anthropic", "/chat/completions": "openai-chat", "/responses": "openai-responses"}
_SDK_AGENT = re.compile(r"(?:Anthropic|OpenAI)\w*/Python|google-genai-sdk/")


class ModelRoute(NamedTuple):
    api: str
    model: str | None = None
    """Where the path names the model, and not the body."""


def model_endpoint(request: Any) -> ModelRoute | None:
    """Other services have paths like these too, so a request must also ask a model or come from an SDK."""
    if request.method != "POST":
        return None
    if found := _GEMINI.search(path := request.url.path):
        return ModelRoute("gemini", found[1])
    for ending, api in _APIS.items():
        if path.endswith(ending) and (_is_from_an_sdk(request) or _asks_a_model(content_of(request))):
            return ModelRoute(api)
    return None


def is_for_a_provider(request: Any) -> bool:
    return _is_from_an_sdk(request) or model_endpoint(request) is not None


def _asks_a_model(body: bytes) -> bool:
    return b'"model"' in body and (b'"messages"' in body or b'"input"' in body)


def _is_from_an_sdk(request: Any) -> bool:
    headers = request.headers
    return "anthropic-version" in headers or _SDK_AGENT.search(headers.get("user-agent", "")) is not None
