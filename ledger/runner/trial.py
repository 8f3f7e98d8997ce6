"""A study's run in a throwaway ledger, with no network: to rehearse, or to count what can be reused."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from urllib.parse import parse_qsl, quote, urlsplit

import orjson

from ..log.format import Event
from ..log.writer import Ledger
from ..models.received import SANDBOX_HEADER, STEP_HEADER, Received, http_outcome
from ..sandbox.server import Handler, Request, answer
from ..steps.history import History, read_history
from ..steps.performer import HttpStep, ModelStep
from ..steps.signals import Halt
from ..steps.state import State
from .journal import Journal
from .registration import frozen_rows, registration
from .setup import Setup

_TRIES = 20


@contextmanager
def throwaway(setup: Setup, seed: str, formats: dict[str, int] | None) -> Generator[tuple[Journal, History]]:
    with TemporaryDirectory(prefix="studyledger-") as folder, Ledger(Path(folder, "trial.jsonl")) as ledger:
        ledger.append_many(
            [registration(setup, seed, simulated=True, formats=formats), *frozen_rows(setup, State())]
        )
        history = read_history(ledger.path)
        yield Journal(ledger, history), history


class NoCalls:
    """Each call ends its unit for now."""

    width = 64

    async def model(self, step: ModelStep) -> Event:
        raise Halt

    async def service(self, step: HttpStep) -> Event:
        raise Halt

    async def close(self) -> None:
        pass


class SandboxCalls(NoCalls):
    """Calls that go straight to the sandbox's handlers, until there are too many or the time is up."""

    width = 16

    def __init__(
        self, journal: Journal, handlers: Sequence[Handler], most_calls: int, seconds: float
    ) -> None:
        self._journal, self._handlers = journal, handlers
        self._most_calls, self._deadline = most_calls, monotonic() + seconds
        self.ceilings_usd = 0.0
        self.first: ModelStep | None = None

    async def model(self, step: ModelStep) -> Event:
        journal, call = self._journal, step.call
        if step.skipped:
            return await journal.append(step, "model.skipped", {})
        if journal.state.spend.calls >= self._most_calls or monotonic() > self._deadline:
            journal.halt("limit", "the rehearsal has gone on long enough")
        if journal.halted.is_set():
            raise Halt
        self.first, self.ceilings_usd = (
            self.first or step,
            self.ceilings_usd + (call.intent["ceiling_usd"] or 0),
        )
        headers = {**call.headers, **call.wire.key_headers("dummy"), STEP_HEADER: quote(step.key)}
        for attempt in range(1, _TRIES + 1):
            await journal.append(step, "model.requested", {"attempt": attempt, **call.intent})
            type, data = call.outcome(
                self._answer("POST", call.wire.prefix + call.path, headers, call.intent["request"]), 0
            )
            event = await journal.append(step, type, {"attempt": attempt, **data})
            if type != "model.failed":
                return event
            if not data["transient"] or attempt == _TRIES:
                journal.stop("service", f"the sandbox refused {step.key}: {data['error']}")
        raise Halt

    async def service(self, step: HttpStep) -> Event:
        journal, call = self._journal, step.call
        headers = {call.service.header: call.service.template.replace("{key}", "dummy")}
        for attempt in range(1, _TRIES + 1):
            await journal.append(
                step, "http.requested", {"attempt": attempt, "address": "sandbox", **call.intent}
            )
            type, data = http_outcome(self._answer(call.method, call.path, headers, call.body), 0)
            if call.settles(event := await journal.append(step, type, {"attempt": attempt, **data})):
                return event
        journal.stop("service", f"the sandbox keeps refusing {step.key}")

    def _answer(self, method: str, target: str, headers: dict[str, str], body: object) -> Received:
        url, sent = urlsplit(target), b"" if body is None else orjson.dumps(body)
        lowered = {"content-type": "application/json"} | {
            name.lower(): value for name, value in headers.items()
        }
        status, fields, content = answer(
            self._handlers, Request(method, url.path, dict(parse_qsl(url.query)), lowered, sent)
        )
        return Received(status, {**fields, SANDBOX_HEADER: "1"}, content)
