"""`Run`: the steps that a study is written in.

Each step looks its key up in the history, and compares what it finds with what the study asks for.
A subclass says what happens when a step is missing or differs: a live run performs it or stops, and
a re-execution notes a finding.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import orjson

from ...schemas.catalog import EVENTS, misfit
from ...schemas.errors import InputError
from ...schemas.models import Model
from ...schemas.plan import Plan
from ..log.format import Event
from ..log.values import write_exact
from ..models.outcomes import model_requested, reply_text
from ..models.received import as_text, body_of
from .draws import draw
from .history import FAMILIES, History, family, is_about_the_run
from .http import Exchange, HttpCall, Service
from .lanes import Group, Scope, current_group, current_unit, latest_seq, precedence
from .matching import Finding, match_attempts, match_note, match_replies
from .signals import Blocked, Dropped, Halt, Skipped

T = TypeVar("T")


class Task(NamedTuple):
    """A question of the battery, without its answer."""

    task_id: str
    question: str


@dataclass(frozen=True)
class Reply:
    text: str
    stop_reason: str | None
    seq: int


class Run:
    """What a protocol receives. Every effect goes through it, under a key that is unique in the study."""

    _skips_ended_units = True

    def __init__(self, plan: Plan, history: History) -> None:
        self._plan, self._history, self._state = plan, history, history.state
        self._seed: str = (history.state.registration or {})["seed"]
        self._study = Scope(done=history.state.stage == "finished")
        self._used: set[tuple[str, str]] = set()
        self._doubted: set[str] = set()
        self._priced = {(model.name, model.prices) for model in plan.called_models()}
        self.questions = [Task(row["task_id"], row["question"]) for row in history.state.questions or ()]

    def draw(self, key: str, candidates: Sequence[T], k: int = 1) -> list[T]:
        """Draw `k` candidates, or all if there are fewer. The result depends only on the seed and the key."""
        return draw(self._seed, key, candidates, k)

    async def log(self, type: str, key: str, /, **data: Any) -> None:
        """Record something that the study derived. It is on disk when this returns."""
        if type in FAMILIES or is_about_the_run(type):
            raise InputError(f"The event type {type!r} belongs to studyledger. Choose another.")
        logged, data = self._take(type, key), _as_json(data)
        if not logged and type in EVENTS and (problem := misfit(type, data)):
            raise InputError(
                f"{type} is a built-in type, and this does not fit it ({problem}). Choose another."
            )
        await self._note(type, key, data, logged)

    async def ask(
        self,
        key: str,
        prompt: str | Sequence[Mapping[str, Any]],
        *,
        system: str | None = None,
        model: Model | None = None,
    ) -> Reply:
        """Call the model with a prompt, or a list of messages. Raises `Blocked` on a block or a refusal."""
        model = model or self._plan.model
        if not isinstance(cast("object", model), Model) or (model.name, model.prices) not in self._priced:
            raise InputError(
                f"The model of {key} is not in the plan, so it is neither pinned nor priced. "
                "Give the plan a field such as `judge: Model = Model(name=…)`, and pass model=plan.judge."
            )
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        request: dict[str, Any] = {"model": model.name, "max_tokens": model.max_tokens, "messages": messages}
        if system is not None:
            request["system"] = system
        if model.temperature is not None:
            request["temperature"] = model.temperature
        intent = model_requested(_as_json(request), model.api_version, model)
        logged = self._take("model.", key)
        self._report(match_replies(logged, model, self._state))
        end = await self._call(
            logged, intent, _ends_a_model_call, partial(self._call_model, key, intent, model)
        )
        if end.type == "model.skipped":
            raise Skipped(key, end.seq)
        if end.type == "model.blocked":
            raise Blocked(end.data["cause"], f"the call {key}", end.seq)
        return Reply(reply_text(end.data), end.data["stop_reason"], end.seq)

    async def http(
        self, key: str, service: Service, method: str, path: str, body: Any = None, *, optional: bool = False
    ) -> Exchange:
        """Send a JSON request. Unless it is a GET, it takes effect at most once.

        A GET that keeps failing stops the run. If it is `optional`, its last failure is returned instead.
        """
        call = HttpCall(service, method.upper(), path, _as_json(body), optional)
        if call.method != "GET" and key not in self._doubted and self.may_have_sent(key):
            raise InputError(
                f"The ledger was recovered, so {key} may have been sent. Ask run.may_have_sent first."
            )
        logged = self._take("http.", key)
        end = await self._call(logged, call.intent, call.settles, partial(self._call_service, key, call))
        return Exchange(end.data.get("status"), body_of(end.data), end.seq)

    def may_have_sent(self, key: str) -> bool:
        """Whether the request `key` may have left in a part of the log that `recover` cut off."""
        self._doubted.add(key)
        return self._history.may_be_lost("http.", key)

    async def unit(self, name: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """Do one unit of the study. Returns the JSON value that `work` does, or None if it is dropped."""
        key, outer = f"unit/{name}", self._scope()
        logged = self._take("unit.", key)
        starts = [event for event in logged if event.type == "unit.started"]
        ends = [event for event in logged if event.type != "unit.started"]
        if ends and self._skips_ended_units:
            latest_seq.set(ends[0].seq)
            return ends[0].data.get("result")
        unit = Scope(done=outer.done or bool(ends))
        unit_token, group_token = current_unit.set(unit), current_group.set(None)
        try:
            await self._note("unit.started", key, {"unit": str(name)}, starts)
            type, ending = await self._work(unit, work)
            if unit.halted:  # The study caught the Halt, as asyncio.gather can.
                raise Halt
            await self._note(type, key, {"unit": str(name), **ending}, ends)
            return ending.get("result")
        except (Exception, Skipped, Halt) as error:
            outer.halted = True
            self._end_with(error)
            raise Halt from error
        finally:
            current_unit.reset(unit_token)
            current_group.reset(group_token)

    async def each(
        self, items: Mapping[str, T] | Iterable[T], work: Callable[[T], Awaitable[Any]]
    ) -> list[Any]:
        """Do one unit for each item, concurrently. Items are names or numbers, or a mapping from names."""
        if isinstance(items, Mapping):
            named = [(str(name), item) for name, item in cast("Mapping[str, T]", items).items()]
        else:
            named = [(str(item), item) for item in items]
        started = [name in self._state.units for name, _ in named]
        if started != sorted(started, reverse=True):  # Units start in order, so that none can be picked out.
            text = f"The unit {named[started.index(False)][0]} is not in the log, but a later one is"
            self._report([Finding("missing_event", [latest_seq.get()], text)])
        queue, results, start = enumerate(named), dict[int, Any](), latest_seq.get()

        async def worker() -> None:
            latest = start
            for index, (name, item) in queue:
                latest_seq.set(start)
                with suppress(Halt):
                    results[index] = await self.unit(name, partial(work, item))
                latest = max(latest, latest_seq.get())
            latest_seq.set(latest)

        await self.gather(*(worker() for _ in range(self._plan.operations.concurrency)))
        if len(results) < len(named):
            raise Halt
        return [results[index] for index in range(len(named))]

    async def gather(self, *lanes: Awaitable[T]) -> list[T]:
        """Run lanes concurrently, and wait for all. Once one raises `Blocked`, the others start no call."""
        group, latest = Group(), [latest_seq.get()]

        async def follow(lane: Awaitable[T]) -> T:
            current_group.set(group)
            try:
                return await lane
            except Blocked:
                group.blocked = True
                raise
            finally:
                latest.append(latest_seq.get())

        results = await asyncio.gather(*map(follow, lanes), return_exceptions=True)
        latest_seq.set(max(latest))
        raised = [result for result in results if isinstance(result, BaseException)]
        if not raised:
            return cast("list[T]", results)
        blocks = [error.evidence or 0 for error in raised if isinstance(error, Blocked)]
        unjustified = [e for e in raised if isinstance(e, Skipped) and not any(seq < e.seq for seq in blocks)]
        raise min(unjustified or raised, key=precedence)

    async def _execute(self, protocol: Callable[["Run", Any], Awaitable[None]]) -> bool:
        """Returns whether the protocol ran to its end."""
        try:
            await protocol(self, self._plan)
            return not self._study.halted
        except (Exception, Skipped, Halt) as error:
            self._end_with(error)
            return False

    async def _work(self, unit: Scope, work: Callable[[], Awaitable[Any]]) -> tuple[str, dict[str, Any]]:
        try:
            ending = "unit.finished", _as_json({"result": await work()})
            await unit.ends_of_lanes()
        except Dropped as first:
            drop = min(
                [first, *(e for e in await unit.ends_of_lanes() if isinstance(e, Dropped))], key=precedence
            )
            evidence = drop.evidence or latest_seq.get()
            ending = (
                "unit.dropped",
                {"cause": str(drop.cause), "detail": as_text(str(drop.detail)), "evidence": evidence},
            )
        except Halt:
            await unit.ends_of_lanes()
            raise
        return ending

    def _end_with(self, error: BaseException) -> None:
        with suppress(Halt):
            if isinstance(error, Skipped):
                text = f"{error.key} was skipped with no block before it"
                self._report([Finding("unjustified_skip", [error.seq], text)])
            elif isinstance(error, Exception):
                self._fail(error)

    def _scope(self) -> Scope:
        return current_unit.get() or self._study

    def _take(self, type: str, key: str) -> list[Event]:
        if (step := (family(type), key)) in self._used or not isinstance(cast("object", key), str):
            raise InputError(f"The key {key!r} is used for two steps, or is not text. Each needs its own.")
        self._used.add(step)
        if unit := current_unit.get():
            unit.tasks.add(asyncio.current_task())
        return self._history.take(*step, in_open_unit=unit is not None and not unit.done)

    async def _note(self, type: str, key: str, data: dict[str, Any], logged: Sequence[Event]) -> None:
        if logged:
            self._check_order(logged[:1])
            self._report(match_note(logged, type, data))
        latest_seq.set(
            logged[0].seq if logged else await self._perform(partial(self._write, type, key, data))
        )

    async def _call(
        self,
        logged: Sequence[Event],
        intent: dict[str, Any],
        settles: Callable[[Event], bool],
        call: Callable[[int], Awaitable[Event]],
    ) -> Event:
        """The outcome that ends a call: from the log, or else from `call`, given the attempts made so far."""
        self._check_order(logged)
        self._report(match_attempts(logged, intent, settles))
        outcomes = [event for event in logged if not event.type.endswith(".requested")]
        end = next(filter(settles, outcomes), None) or await self._perform(partial(call, len(outcomes)))
        latest_seq.set(end.seq)
        return end

    async def _perform(self, step: Callable[[], Awaitable[T]]) -> T:
        scope = self._scope()
        try:
            if scope.halted:
                raise Halt
            return await step()
        except Halt:
            scope.halted = True
            raise

    def _check_order(self, logged: Sequence[Event]) -> None:
        """Called with a step's logged events, while `latest_seq` is still that of the step before."""
        if logged and (event := logged[0]).seq < (before := latest_seq.get()):
            text = f"{event.type} {event.key} is logged before event {before}, which it depends on"
            self._report([Finding("out_of_order", [event.seq, before], text)])

    def _report(self, findings: Iterable[Finding]) -> None:
        raise NotImplementedError

    def _fail(self, error: Exception) -> None:
        """The study raised an error."""
        raise NotImplementedError

    async def _write(self, type: str, key: str, data: dict[str, Any]) -> int:
        """A derived event is not in the log. Returns its seq, or raises `Halt`."""
        raise NotImplementedError

    async def _call_model(self, key: str, intent: dict[str, Any], model: Model, attempts: int) -> Event:
        """The log holds no end of this call. Returns one, or raises `Halt`."""
        raise NotImplementedError

    async def _call_service(self, key: str, call: HttpCall, attempts: int) -> Event:
        raise NotImplementedError


def _as_json(value: Any) -> Any:
    """The value as a resume will read it back. What JSON cannot hold exactly is refused."""
    return orjson.loads(write_exact(value))


def _ends_a_model_call(outcome: Event) -> bool:
    return outcome.type in ("model.responded", "model.blocked", "model.skipped")
