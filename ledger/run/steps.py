"""`Run`: the steps that a study is written in.

Each step looks its key up in the history, and compares what it finds with what the study asks for.
A subclass says what happens when a step is missing or differs: a live run performs it or stops, and
the audit notes a finding.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import orjson

from ...schemas.errors import InputError
from ...schemas.plan import Model, Plan
from ..calls.model import model_requested, read_outcome, reply_text
from ..calls.wire import as_text, body_of
from ..log.format import Event, check_exact
from .differences import differences
from .draws import draw
from .history import History, family
from .http import Exchange, HttpCall, Service
from .signals import Blocked, Dropped, Halt, Skipped
from .state import OTHER_WORLD

T = TypeVar("T")
ENGINE_TYPES = (
    "ledger.",
    "study.",
    "battery.",
    "rehearsal.",
    "software.",
    "run.",
    "unit.",
    "model.",
    "http.",
)


class Task(NamedTuple):
    """A question of the battery, without its answer."""

    task_id: str
    question: str


@dataclass(frozen=True)
class Reply:
    text: str
    stop_reason: str | None
    seq: int


@dataclass
class Unit:
    name: str
    end: Event | None
    """Its logged end, if it has one."""
    tasks: set[Any] = field(default_factory=set[Any])
    """The asyncio tasks that took a step in it."""


@dataclass
class Group:
    """The lanes of one `gather`."""

    blocked: bool = False


current_unit: ContextVar[Unit | None] = ContextVar("unit", default=None)
current_group: ContextVar[Group | None] = ContextVar("group", default=None)
latest_seq: ContextVar[int] = ContextVar("latest_seq", default=0)
"""The last event that the running lane depends on."""


class Run:
    """What a protocol receives. Every effect goes through it, under a key that is unique in the study."""

    _redoes_ended_units = False

    def __init__(self, plan: Plan, history: History) -> None:
        self._plan, self._history, self._state = plan, history, history.state
        self._seed: str = (history.state.registration or {})["seed"]
        self.logged_types: set[str] = set()
        self._used: set[tuple[str, str]] = set()
        self.questions = [Task(row["task_id"], row["question"]) for row in history.state.questions or ()]

    def draw(self, key: str, candidates: Sequence[T], k: int = 1) -> list[T]:
        """Draw `k` candidates, or all if there are fewer. The result depends only on the seed and the key."""
        return draw(self._seed, key, candidates, k)

    async def log(self, type: str, key: str, /, **data: Any) -> None:
        """Record something that the study derived. It is on disk when this returns."""
        if type.startswith(ENGINE_TYPES):
            raise InputError(f"The event type {type!r} belongs to studyledger. Choose another.")
        self.logged_types.add(type)
        await self._note(type, key, data, self._take(type, key))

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
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        request: dict[str, Any] = {"model": model.name, "max_tokens": model.max_tokens, "messages": messages}
        if system is not None:
            request["system"] = system
        if model.temperature is not None:
            request["temperature"] = model.temperature
        intent = model_requested(request, model.api_version, model)
        logged = self._take("model.", key)
        ends = ("model.responded", "model.blocked", "model.skipped")
        end, attempts = self._settle(logged, intent, lambda outcome: outcome.type in ends)
        for event in logged:
            if event.data.get("status") is not None:
                self._check_outcome(event, model)
        end = end or await self._call_model(key, intent, model, attempts)
        latest_seq.set(end.seq)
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
        call = HttpCall(service, method, path, body, optional)
        end, attempts = self._settle(self._take("http.", key), call.intent, call.settles)
        end = end or await self._call_service(key, call, attempts)
        latest_seq.set(end.seq)
        return Exchange(end.data.get("status"), body_of(end.data), end.seq)

    async def unit(self, name: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """Do one unit of the study. Returns the JSON value that `work` does, or None if it is dropped."""
        key = f"unit/{name}"
        logged = self._take("unit.", key)
        starts = [event for event in logged if event.type == "unit.started"]
        ends = [event for event in logged if event.type != "unit.started"]
        if ends and not self._redoes_ended_units:
            latest_seq.set(ends[0].seq)
            return ends[0].data.get("result")
        if not starts:
            self._admit_unit()
        unit = Unit(name, ends[0] if ends else None)
        outer_unit, outer_group = current_unit.set(unit), current_group.set(None)
        try:
            await self._note("unit.started", key, {"unit": name}, starts)
            type, ending = await self._work(unit, work)
            await self._note(type, key, {"unit": name, **ending}, ends)
            return ending.get("result")
        except Exception as error:
            self._fail(error)
            raise Halt from error
        finally:
            current_unit.reset(outer_unit)
            current_group.reset(outer_group)

    async def each(
        self, items: Mapping[str, T] | Iterable[T], work: Callable[[T], Awaitable[Any]]
    ) -> list[Any]:
        """Do one unit for each item, concurrently. Items are names or numbers, or a mapping from names."""
        named = (
            cast("Mapping[str, T]", items).items()
            if isinstance(items, Mapping)
            else ((str(i), i) for i in items)
        )
        queue, results, start = enumerate(named), dict[int, Any](), latest_seq.get()

        async def worker() -> None:
            halted, latest = False, start
            for index, (name, item) in queue:
                latest_seq.set(start)
                try:
                    results[index] = await self.unit(name, partial(work, item))
                except Halt:
                    halted = True
                latest = max(latest, latest_seq.get())
            latest_seq.set(latest)
            if halted:
                raise Halt

        await self.gather(*(worker() for _ in range(self._plan.operations.concurrency)))
        return [results[index] for index in range(len(results))]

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
        first_block = min((e.evidence or 0 for e in raised if isinstance(e, Blocked)), default=None)
        for skip in raised:
            if isinstance(skip, Skipped) and (first_block is None or skip.seq < first_block):
                self._differs(
                    "unjustified_skip", [skip.seq], f"{skip.key} was skipped with no block before it"
                )
                raise Halt
        raise min(raised, key=_precedence)

    async def _work(self, unit: Unit, work: Callable[[], Awaitable[Any]]) -> tuple[str, dict[str, Any]]:
        try:
            result = await work()
            check_exact({"result": result})
            return "unit.finished", {"result": orjson.loads(orjson.dumps(result))}
        except Dropped as drop:
            evidence = drop.evidence or latest_seq.get()
            return "unit.dropped", {"cause": drop.cause, "detail": as_text(drop.detail), "evidence": evidence}
        except Skipped as skip:
            self._differs("unjustified_skip", [skip.seq], f"{skip.key} was skipped with no block before it")
            raise Halt from None
        finally:
            # asyncio.gather returns at the first error. The lanes that it leaves behind still belong here.
            strays = [task for task in unit.tasks - {asyncio.current_task()} if not task.done()]
            if strays and any(
                isinstance(end, Halt) for end in await asyncio.gather(*strays, return_exceptions=True)
            ):
                raise Halt

    def _take(self, type: str, key: str) -> list[Event]:
        step = family(type), key
        if step in self._used:
            raise InputError(
                f"The key {key!r} is used for two steps of the study. Each needs a key of its own."
            )
        self._used.add(step)
        if unit := current_unit.get():
            unit.tasks.add(asyncio.current_task())
        return self._history.take(*step, in_open_unit=unit is not None and unit.end is None)

    async def _note(self, type: str, key: str, data: dict[str, Any], logged: Sequence[Event]) -> None:
        if not logged:
            latest_seq.set(await self._write(type, key, data))
            return
        self._check_order(logged[0])
        self._compare(logged[0], type, data, logged[0].data)
        if len(logged) > 1:
            self._differs(
                "repeated_event", [event.seq for event in logged], f"{type} {key} is logged more than once"
            )
        latest_seq.set(logged[0].seq)

    def _settle(
        self, logged: Sequence[Event], intent: dict[str, Any], settles: Callable[[Event], bool]
    ) -> tuple[Event | None, int]:
        """The outcome that ended a call, if one did, and how many attempts were made."""
        end, attempts, waiting = None, 0, False
        for event in logged:
            self._check_order(event)
            if event.type.endswith(".requested"):
                self._compare(event, event.type, intent, {name: event.data[name] for name in intent})
                attempts += 1
                if end:
                    text = f"{event.key} was attempted again after {end.type}"
                    self._differs("second_attempt", [end.seq, event.seq], text)
                in_turn, waiting = not waiting and event.data["attempt"] == attempts, True
            else:
                skip = event.type == "model.skipped"
                in_turn = not (waiting or end) if skip else waiting and event.data["attempt"] == attempts
                end, waiting = end or (event if settles(event) else None), False
            if not in_turn:
                text = f"{event.type} {event.key} does not follow from the attempts before it"
                self._differs("attempt_out_of_turn", [event.seq], text)
        return end, attempts

    def _compare(
        self, event: Event, type: str, expected: Mapping[str, Any], found: Mapping[str, Any]
    ) -> None:
        if type != event.type:
            self._differs(
                "mismatch", [event.seq], f"{event.key} is logged as {event.type}, but the study gives {type}"
            )
            return
        for difference in differences(found, expected):
            old, new = difference.sides()
            text = f"{type} {event.key} has {difference.key or 'data'} = {old}, but the study gives {new}"
            self._differs("mismatch", [event.seq], text)

    def _check_outcome(self, event: Event, model: Model) -> None:
        """What was logged about a reply must follow from the reply."""
        if event.data.get("error") == OTHER_WORLD and self._state.mixes("model.responded", event.data):
            return
        type, reading = read_outcome(event.data, model)
        self._compare(event, type, reading, {name: event.data.get(name) for name in reading})

    def _check_order(self, event: Event) -> None:
        """Called with each logged event of a step, while `latest_seq` is still that of the step before."""

    def _admit_unit(self) -> None:
        """Called before a unit that is not in the log. May raise `Halt`."""

    async def _write(self, type: str, key: str, data: dict[str, Any]) -> int:
        """A derived event is not in the log. Returns its seq."""
        raise NotImplementedError

    async def _call_model(self, key: str, intent: dict[str, Any], model: Model, attempts: int) -> Event:
        """The log holds no end of this call. Returns one, or raises `Halt`."""
        raise NotImplementedError

    async def _call_service(self, key: str, call: HttpCall, attempts: int) -> Event:
        raise NotImplementedError

    def _differs(self, kind: str, seqs: list[int], text: str) -> None:
        """The log is not what the study gives."""
        raise NotImplementedError

    def _fail(self, error: Exception) -> None:
        """A unit raised an error."""
        raise NotImplementedError


def _precedence(signal: BaseException) -> tuple[int, int]:
    """A fault outranks a halt, since a halted lane is taken up again; a halt outranks the earliest drop."""
    if isinstance(signal, Dropped):
        return (2, signal.evidence or 0) if isinstance(signal, Blocked) else (3, 0)
    return (4 if isinstance(signal, Skipped) else 1 if isinstance(signal, Halt) else 0), 0
