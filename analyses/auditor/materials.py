"""The rules for what a study reads: its files, rows and battery are all in the log, once, before it runs."""

from pydantic import ValidationError

from ...ledger.log.format import Event
from ...ledger.steps.history import History
from ...ledger.steps.state import BATTERY, State
from ...ledger.study.battery import battery_problem
from ...ledger.study.files import content_of
from ...schemas.events import Question
from ...schemas.plan import Battery, Plan


def material_problem(event: Event, history: History, plan: Plan | None) -> tuple[str, str] | None:
    """The kind and the text of a violation. The state has not seen the event yet."""
    state, data = history.state, event.data
    match event.type:
        case "file.stored" if event.key != f"file/{data['sha256']}" or content_of(data) is None:
            return "study_file", "A stored file does not have its fingerprint."
        case "text.stored" if (event.key or "").removeprefix("text/") in history.texts:
            return "repeated_event", "A text is stored twice under one name."
        case "row.frozen":
            return _row_problem(event, state, plan)
        case "battery.frozen":
            problem = _battery_problem(event, state)
            return ("battery", f"The logged battery is not the frozen one: {problem}.") if problem else None
        case "study.amended" if state.main or data.get("main"):
            return _files_problem(data.get("main"), data.get("files", {}), data["study_sha256"], state)
        case "run.started":
            if state.plan.get(BATTERY) and state.questions is None:
                return "battery", "The run started before its battery was logged."
            tables = plan.item_tables() if plan else {}
            if any(len(state.items.get(name, ())) != items.n for name, items in tables.items()):
                return "items", "The run started with another number of rows than its plan gives."
            return _files_problem(state.main, state.files, state.study_sha256, state) if state.main else None
        case _:
            return None


def _row_problem(event: Event, state: State, plan: Plan | None) -> tuple[str, str] | None:
    table, id = event.data["table"], event.data["id"]
    kind, known = ("battery", state.questions is None) if table == BATTERY else ("items", True)
    if state.counts["run.started"] or not known:
        return kind, "A row was frozen after its table was complete."
    if id in state.items.get(table, ()) or event.key != f"{table}/{id}":
        return kind, "A row is frozen twice, or not under its own id."
    if not state.plan.get(table) or (plan and table != BATTERY and table not in plan.item_tables()):
        return kind, "A row belongs to no table of the plan."
    return None


def _battery_problem(event: Event, state: State) -> str | None:
    pinned, own = state.plan.get(BATTERY), event.data.get("questions")
    if not pinned:
        return "the plan pins none"
    if own is not None and (state.engine > 1 or pinned.get("sha256") is None):
        return "it is not logged a row at a time"
    try:
        battery = Battery.model_validate(
            {**pinned, "sha256": pinned.get("sha256") or event.data.get("sha256")}
        )
        rows = own or state.items.get(BATTERY, {}).values()
        return battery_problem(battery, [Question.model_validate(row, strict=True) for row in rows])
    except ValidationError:
        return "a row is not a question"


def _files_problem(
    main: str | None, files: dict[str, str], sha256: str | None, state: State
) -> tuple[str, str] | None:
    if files.get(main or "", "") != sha256 or not set(files.values()) <= state.stored_files:
        return "study_file", "The log does not hold the files that the study is registered with."
    return None
