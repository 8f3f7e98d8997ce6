"""A request that somebody else's code built, as the event that logs it, with no key in it."""

from base64 import b64encode
from typing import Any, NamedTuple, cast

from ...schemas.errors import InputError
from ..models.keys import known_keys
from ..models.received import LONG_KEY, plain_address, read_field, without_keys
from .model_calls import Offer, RecordedCall
from .providers import model_endpoint
from .recorder import content_of
from .redact import clean_body, clean_query, keys_by_shape, keys_in_headers, keys_in_path


class LoggedRequest(NamedTuple):
    type: str
    data: dict[str, Any]
    keys: set[str]
    """To remove from the outcome too."""
    call: RecordedCall | None = None


def read_request(request: Any) -> LoggedRequest:
    endpoint = model_endpoint(request)
    path, mark, query = request.url.raw_path.decode().partition("?")
    query, in_query = clean_query(query)
    body, in_body = clean_body(content_of(request), message=endpoint is not None)
    text = body.decode("latin-1")  # Latin-1 maps bytes to characters and back, one to one.
    certain = {*known_keys(), *keys_in_path(path), *keys_by_shape(f"{path} {text}")}
    keys = certain | in_query | in_body | keys_in_headers(request.headers.multi_items())
    # A short value that is only named like a key could be an ordinary word of a prompt.
    text = without_keys(text, [key for key in keys if key in certain or len(key) >= LONG_KEY])
    sent = _as_json(text.encode("latin-1"), request.headers.get("content-type", ""))
    address = plain_address(str(request.url.copy_with(raw_path=b"/")))
    if endpoint and isinstance(sent, dict):
        fields = cast("dict[str, Any]", sent)
        name = without_keys(endpoint.model, keys) if endpoint.model else fields.get("model")
        call = RecordedCall(Offer(name if isinstance(name, str) else "", endpoint.api, address), fields)
        return LoggedRequest(
            "model.requested", call.requested(request.headers.get("anthropic-version")), keys, call
        )
    target = without_keys(path + mark + query, keys)
    data = {"address": address, "method": request.method, "path": target, "request": sent}
    return LoggedRequest("http.requested", data, keys)


def _as_json(body: bytes, content_type: str) -> Any:
    if not body or "json" not in content_type:
        return None
    try:
        return read_field(body)
    except (ValueError, InputError):
        return {"request_base64": b64encode(body).decode()}
