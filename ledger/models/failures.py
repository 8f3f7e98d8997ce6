"""What an error means. A gateway passes one vendor's error on in another's format, so all are read alike."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .loose import as_object, first, label, objects_within
from .received import body_of

CONTENT_FILTER = "blocked by content filtering policy"
TRANSIENT_ERRORS = ("overloaded_error", "api_error", "rate_limit_error", "timeout_error")

_FILTERED = re.compile(
    rf"{CONTENT_FILTER}|\bcontent_filter(?:ed)?\b|content_?policy_?violation|responsibleaipolicyviolation"
    r"|content management policy|\bbio_policy\b|misalignment_policy_violation|input was flagged"
    r"|flagged as potentially violating"
)
_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(?:usage|spend)_limit_(?:exceeded|reached)|billing_error"
    r"|credit balance is too low|reached your specified .{0,20}usage limits|[a-z]perday|budget_exceeded"
)
_BAD_KEY = re.compile(r"api_key_invalid|api key not valid|failed_precondition|authentication_|permission_")
_PERMANENT = re.compile(r"invalid|authentication|permission|not_found|exceed|too_large")
_TIMED_OUT = re.compile(r"(?i)time.?d? ?out|\bwithin\b")


@dataclass(frozen=True)
class Problem:
    """What a body says of an error."""

    words: str
    filtered: bool
    transient: bool


_NONE_STATED = Problem("", filtered=False, transient=True)


@dataclass(frozen=True)
class Failure:
    """What a run needs to know of a failed attempt."""

    transient: bool
    """The same request may succeed soon."""
    spent_quota: bool
    """No request will succeed until money or quota is added."""
    free: bool
    """It is known that nothing was billed."""
    own_fault: bool
    """The request itself can be the cause: it was rejected, it made the server fail, or it took too long."""
    wait_seconds: float | None
    """How long the body asks the caller to wait."""


def error_in(body: Any) -> Any:
    """The part of a body that reports an error, if any."""
    body = as_object(body) or first(body)  # Google wraps an error in a list on some paths.
    flat = body if body.get("object") == "error" else None
    return body.get("error") or first(body.get("choices")).get("error") or flat


def problem_in(status: int, body: Any) -> Problem:
    error = error_in(body) or (body if status != 200 else None)
    if status == 200 and not error:
        return _NONE_STATED
    said, fields = _all_text(error), as_object(error)
    kinds = (label(fields.get(name)) for name in ("type", "code", "status"))
    kind = ", ".join(dict.fromkeys(filter(None, kinds)))
    message = label(fields.get("message") or fields.get("detail") or error)
    if status != 200:
        transient = is_transient(status)
    elif type(code := fields.get("code")) is int:
        transient = is_transient(code)
    else:
        transient = "rate_limit" in kind or not _PERMANENT.search(kind.lower())
    return Problem(
        ": ".join(filter(None, (kind, message))),
        filtered=bool(_FILTERED.search(said)),
        transient=transient and not _is_spent(status, error),
    )


def is_transient(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def failure_of(failed: Mapping[str, Any]) -> Failure:
    """Given the data of a `model.failed` event, of any format and version."""
    status, error = failed["status"], error_in(body_of(failed))
    spent, free = _is_spent(status, error), failed["cost_usd"] == 0
    if status == 200 and type(code := as_object(error).get("code")) is int:
        status = code
    rejected = status in (400, 413, 422, 500) or (status == 200 and not failed["transient"])
    too_slow = status in (408, 504) or (
        status in (None, 200) and not free and _TIMED_OUT.search(failed["error"])
    )
    delays = (re.fullmatch(r"(\d{1,9}(?:\.\d+)?)s", str(o.get("retryDelay"))) for o in objects_within(error))
    return Failure(
        transient=failed["transient"] and not spent,
        spent_quota=spent,
        free=free,
        own_fault=bool(rejected or too_slow) and not spent and not _BAD_KEY.search(_all_text(error)),
        wait_seconds=next((float(delay[1]) for delay in delays if delay), None),
    )


def _is_spent(status: int | None, error: Any) -> bool:
    return 402 in (status, as_object(error).get("code")) or bool(_SPENT.search(_all_text(error)))


def _all_text(error: Any) -> str:
    """Its texts at any depth, in lower case. A gateway may nest the vendor's error, or quote it."""
    values = (value for each in objects_within({"error": error}) for value in each.values())
    return "\n".join(value for value in values if isinstance(value, str)).lower()
