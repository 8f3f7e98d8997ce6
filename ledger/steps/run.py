"""`Run`: the steps that a study is written in.

Each step looks its key up in the history, and compares what it finds with what the study asks for.
The performer says what happens when a step is missing or differs.
"""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar, cast

from ...schemas.catalog import EVENTS, misfit
from ...schemas.errors import InputError
from ...schemas.events import SALT, UNIT, EventData
from ...schemas.models import Model
from ...schemas.plan import Plan
from ..log.format import Event
from ..log.values import as_stored
from ..models.calls import Prompt, Reply, build_call
from ..models.received import as_text, body_of
from .draws import draw
from .history import NEW_TYPES, History
from .http import Exchange, HttpCall, Service
from .lanes import Group, Scope, current_group, current_scope, latest_seq, precedence
from .matching import Finding, match_attempts, match_note, match_replies
from .performer import HttpStep, ModelStep, Note, Performer, Step, WorkStep
from .signals import EXITS, Blocked, Dropped, Halt, Interrupted, Skipped
from .state import REQUESTS

T = TypeVar("T")
StudyProtocol = Callable[["Run", Any], Awaitable[None]]

_ENDS = (Exception, Skipped, Halt, *EXITS)


class Task(NamedTuple):
    """A question of the battery, without its answer."""

    task_id: str
    question: str


class Run:
    """What a protocol receives. Every effect goes through it, under a key that is unique in the study."""

    def __init__(
        self, plan: Plan, history: History, performer: Performer, events: Iterable[type[EventData]] = ()
    ) -> None:
        self._plan, self._history, self._state, self._performer = plan, history, history.state, performer
        self._events = {model.type: model for model in events}
        self._models = plan.called_models()
        self._used: set[tuple[str, str]] = set()
        self._asked_if_sent: set[str] = set()

    @cached_property
    def questions(self) -> list[Task]:
        return [Task(row["task_id"], row["question"]) for row in self._state.questions or ()]

    def items(self, table: str = "items") -> dict[str, dict[str, Any]]:
        """The frozen rows of a table that the plan names, by id and without its hidden columns."""
        if table not in (tables := self._plan.item_tables()):
            raise InputError(
                f'The plan names no table {table!r}. Add `{table}: Items = Items(file="…")` to it.'
            )
        hidden = tables[table].hidden
        return {
            id: {name: deepcopy(value) for name, value in row.items() if name not in hidden}
            for id, row in self._state.items.get(table, {}).items()
        }

    def draw(self, key: str, candidates: Sequence[T], k: int = 1) -> list[T]:
        """Draw `k` candidates, or all if there are fewer. The result depends only on the seed and the key."""
        return draw(self._state.seed, key, candidates, k)

    async def log(self, type: str | EventData, key: str, /, **data: Any) -> None:
        """Record something that the study derived, by its type and fields or as a typed event."""
        if not isinstance(type, str):
            type, data = type.type, type.model_dump(mode="json")
        logged, data = self._take(type, key), as_stored(data)
        if type in EVENTS and not (logged and type in NEW_TYPES):
            raise InputError(f"The event type {type!r} belongs to studyledger. Choose another.")
        if not logged and (UNIT in data or SALT in data):
            raise InputError(f"The fields {UNIT} and {SALT} belong to studyledger. Choose other names.")
        if not logged and type in self._events and (problem := misfit(self._events[type], data)):
            raise InputError(f"{type} {key} does not fit the type that the study declares ({problem}).")
        await self._note(Note(current_scope.get().name, key, type, data), logged)

    async def ask(
        self,
        key: str,
        prompt: Prompt,
        *,
        system: str | None = None,
        model: Model | None = None,
        schema: Any = None,
        tools: Any = None,
        may_be_cut: bool = False,
    ) -> Reply:
        """Call the model with a prompt, or a list of messages. Raises `Blocked` on a block or a refusal.

        `may_be_cut` says that only the reply's beginning is needed, so that a cut is no cause for a warning.
        """
        model, scope = model or self._plan.model, current_scope.get()
        if model not in self._models:
            raise InputError(
                f"The model of {key} is not in the plan with these settings, so they are not registered. "
                "Give the plan a field such as `judge: Model = Model(name=…)`, and pass model=plan.judge."
            )
        self._claim("model.", key)
        async with self._performer.turn(scope.name):
            logged = self._history.take(scope.name, "model.", key)
            call = build_call(model, self._state.formats, prompt, system=system, schema=schema, tools=tools)
            call.may_be_cut = may_be_cut
            self._performer.report(match_replies(logged, call, self._state))
            step = partial(ModelStep, scope.name, key, call, group=current_group.get())
            end = await self._call(logged, call.intent, _ends_a_model_call, step)
        if end.type == "model.skipped":
            raise Skipped(key, end.seq)
        if end.type == "model.blocked":
            raise Blocked(end.data["cause"], f"the call {key}", end.seq)
        scope.replies += 1
        return call.reply(end)

    async def http(
        self, key: str, service: Service, method: str, path: str, body: Any = None, *, optional: bool = False
    ) -> Exchange:
        """Send a JSON request. Unless it is a GET, it takes effect at most once.

        A GET that keeps failing stops the run. If it is `optional`, its last failure is returned instead.
        """
        call = HttpCall(service, method.upper(), path, as_stored(body), optional)
        if call.method != "GET" and key not in self._asked_if_sent and self.may_have_sent(key):
            raise InputError(
                f"The ledger was recovered, so {key} may have been sent. Ask run.may_have_sent first."
            )
        step = partial(HttpStep, current_scope.get().name, key, call)
        end = await self._call(self._take("http.", key), call.intent, call.settles, step)
        return Exchange(end.data.get("status"), body_of(end.data), end.seq)

    def may_have_sent(self, key: str) -> bool:
        """Whether the request `key` may have left in a part of the log that `recover` cut off."""
        self._asked_if_sent.add(key)
        return self._history.may_be_lost(current_scope.get().name, "http.", key)

    async def once(self, key: str, work: Callable[..., Any], *given: Any, simulated: Any = ...) -> Any:
        """Do `work(*given)`, which cannot be repeated, and read its JSON result back ever after.

        A rehearsal takes `simulated` for the result. If the process dies during the work, this raises
        `Interrupted`.
        """
        intent = {"given": as_stored(given)}
        step = partial(
            WorkStep, current_scope.get().name, key, partial(work, *given), intent["given"], simulated
        )
        end = await self._call(self._take("work.", key), intent, lambda end: end.type != "work.failed", step)
        if end.type == "work.interrupted":
            raise Interrupted("interrupted_work", f"the work {key}", end.seq)
        return end.data["result"]

    async def unit(self, name: str, work: Callable[[], Awaitable[Any]], *, phase: str | None = None) -> Any:
        """Do one unit of the study. Returns the JSON value that `work` does, or None if it is dropped."""
        name, key, outer = str(name), f"unit/{name}", current_scope.get()
        logged = self._take("unit.", key)
        starts = [event for event in logged if event.type == "unit.started"]
        ends = [event for event in logged if event.type != "unit.started"]
        if ends and not self._performer.repeats(name):
            self._history.pass_over(name)
            latest_seq.set(ends[0].seq)
            return ends[0].data.get("result")
        start = {"unit": name, "phase": phase or _phase_of(work)}
        if starts and "phase" not in starts[0].data:  # Engine 1 logged none.
            del start["phase"]
        by_operator = ends[0] if len(ends) == 1 and ends[0].data.get("reason") is not None else None
        unit = Scope(name, done=(outer.done or bool(ends)) and not by_operator)
        unit_token, group_token = current_scope.set(unit), current_group.set(None)
        try:
            await self._note(Note(outer.name, key, "unit.started", start), starts)
            type, ending = await self._work(unit, work)
            if unit.halted:  # The study caught the Halt, as asyncio.gather can.
                raise Halt
            await self._note(Note(outer.name, key, type, {"unit": name, **ending}), ends)
            return ending.get("result")
        except _ENDS as error:
            if by_operator and isinstance(error, Halt):  # It stands where its calls kept failing.
                latest_seq.set(by_operator.seq)
                return None
            outer.halted = True
            self._end_with(error)
            raise Halt from error
        finally:
            self._performer.leave(name)
            self._history.leave(name)
            current_scope.reset(unit_token)
            current_group.reset(group_token)

    async def each(
        self,
        items: Mapping[str, T] | Iterable[T],
        work: Callable[[T], Awaitable[Any]],
        *,
        phase: str | None = None,
    ) -> list[Any]:
        """Do one unit for each item, concurrently. Items are names or numbers, or a mapping from names."""
        if isinstance(items, Mapping):
            named = [(str(name), item) for name, item in cast("Mapping[str, T]", items).items()]
        else:
            named = [(str(item), item) for item in items]
        started = [name in self._state.units for name, _ in named]
        if started != sorted(started, reverse=True):  # Units start in order, so that none can be picked out.
            text = f"The unit {named[started.index(False)][0]} is not in the log, but a later one is"
            self._performer.report([Finding("missing_event", [latest_seq.get()], text)])
        queue, results, start = iter(self._in_order(range(len(named)))), dict[int, Any](), latest_seq.get()

        async def worker() -> None:
            latest = start
            for index in queue:
                name, item = named[index]
                latest_seq.set(start)
                with suppress(Halt):
                    results[index] = await self.unit(name, partial(work, item), phase=phase)
                latest = max(latest, latest_seq.get())
            latest_seq.set(latest)

        await self.gather(*(worker() for _ in range(min(self._performer.width, len(named)))))
        if len(results) < len(named):
            raise Halt
        return [results[index] for index in range(len(named))]

    async def gather(self, *lanes: Awaitable[T]) -> list[T]:
        """Run lanes concurrently, and wait for all. Once one raises `Blocked`, the others start no call."""
        group, latest = Group(current_group.get()), [latest_seq.get()]

        async def follow(lane: Awaitable[T]) -> T:
            current_group.set(group)
            try:
                await self._performer.room_for_a_lane()
                return await lane
            except Blocked:
                group.blocked = True
                raise
            except (Halt, Skipped) as signal:
                traceback.clear_frames(signal.__traceback__)  # They hold the lane's prompt.
                raise
            finally:
                latest.append(latest_seq.get())

        ends = await asyncio.gather(*map(follow, self._in_order(lanes)), return_exceptions=True)
        results = list(self._in_order(ends))
        latest_seq.set(max(latest))
        raised = [result for result in results if isinstance(result, BaseException)]
        if not raised:
            return cast("list[T]", results)
        blocks = [error.evidence or 0 for error in raised if isinstance(error, Blocked)]
        unjustified = [e for e in raised if isinstance(e, Skipped) and not any(seq < e.seq for seq in blocks)]
        raise min(unjustified or raised, key=precedence)

    async def execute(self, protocol: StudyProtocol) -> bool:
        """For the engine, not for a protocol. Returns whether the protocol ran to its end."""
        current_scope.set(study := Scope(None, done=self._state.stage == "finished"))
        try:
            await protocol(self, self._plan)
            return not study.halted
        except _ENDS as error:
            self._end_with(error)
            return False

    def types_used(self) -> set[str]:
        """For the engine: the event types that the study has asked for."""
        return {type for type, _ in self._used}

    def _in_order(self, items: Sequence[T]) -> Sequence[T]:
        return items[::-1] if self._performer.backwards else items

    async def _work(self, unit: Scope, work: Callable[[], Awaitable[Any]]) -> tuple[str, dict[str, Any]]:
        try:
            ending = "unit.finished", as_stored({"result": await work()})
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
                self._performer.report([Finding("unjustified_skip", [error.seq], text)])
            elif not isinstance(error, Halt):
                self._performer.fail(error)

    def _claim(self, family: str, key: str) -> None:
        if (family, key) in self._used or not isinstance(cast("object", key), str):
            raise InputError(f"The key {key!r} is used for two steps, or is not text. Each needs its own.")
        self._used.add((family, key))
        if (scope := current_scope.get()).name is not None:
            scope.tasks.add(asyncio.current_task())

    def _take(self, family: str, key: str) -> list[Event]:
        self._claim(family, key)
        return self._history.take(current_scope.get().name, family, key)

    async def _note(self, note: Note, logged: Sequence[Event]) -> None:
        if logged:
            self._check_order(logged[0])
            self._performer.report(match_note(logged, note.type, note.data))
        latest_seq.set((logged[0] if logged else await self._perform(note)).seq)

    async def _call(
        self,
        logged: Sequence[Event],
        intent: dict[str, Any],
        settles: Callable[[Event], bool],
        step: Callable[[int], Step],
    ) -> Event:
        """The outcome that ends a call: from the log, or else from `step`, given the attempts made so far."""
        if logged:
            self._check_order(logged[0])
            self._performer.report(match_attempts(logged, intent, settles))
        outcomes = [event for event in logged if event.type not in REQUESTS]
        end = next(filter(settles, outcomes), None) or await self._perform(step(len(outcomes)))
        latest_seq.set(end.seq)
        return end

    async def _perform(self, step: Step) -> Event:
        scope = current_scope.get()
        try:
            if scope.halted:
                raise Halt
            return await self._performer.perform(step)
        except Halt:
            scope.halted = True
            raise

    def _check_order(self, event: Event) -> None:
        """Called with a step's first logged event, while `latest_seq` is still that of the step before."""
        if event.seq >= (before := latest_seq.get()):
            return
        if before > self._history.end.seq:
            text = f"{event.type} {event.key} is in the log, but a step that it depends on is not"
            self._performer.report([Finding("missing_event", [event.seq], text)])
        else:
            text = f"{event.type} {event.key} is logged before event {before}, which it depends on"
            self._performer.report([Finding("out_of_order", [event.seq, before], text)])


def _phase_of(work: Any) -> str:
    """The name of a unit's function, unless it is a lambda."""
    while isinstance(work, partial):
        work = cast("Any", work).func
    return getattr(work, "__name__", "").replace("<lambda>", "").strip("_") or "unit"


def _ends_a_model_call(outcome: Event) -> bool:
    return outcome.type in ("model.responded", "model.blocked", "model.skipped")
