"""All that comes before a run's first call: the checks, the rehearsal, and the events that record them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import indent
from typing import Any

from ...schemas.errors import InputError
from ...schemas.plan import Plan
from ...schemas.wording import clip, counted, listed
from ..log.reader import StrPath
from ..models.checks import check_models
from ..models.keys import key_in, known_keys
from ..models.received import without_keys
from ..models.turns import request_turns
from ..steps.history import read_history
from ..steps.reexecution import reexecute
from ..steps.state import State
from ..study.code import StudyCode, active, is_registered
from ..study.discovery import changed_packages
from ..study.files import Files
from ..study.materials import read_table
from .caps import with_caps, worst_case_usd
from .derivation import derivation, forecast
from .registration import (
    DERIVE,
    Entry,
    amendment,
    choose_seed,
    files_after,
    frozen_rows,
    listing,
    operational_changes,
    registration,
    software_change,
    stored_files,
)
from .rehearsal import Rehearsal, rehearse
from .reuse import Earlier
from .setup import Setup, set_up

_SHOWN_CHARACTERS = 2000


@dataclass(frozen=True)
class RunOptions:
    """What the caller of `run_study` asked for."""

    ledger: Path
    plan: StrPath | Plan | None
    code: StudyCode | None
    sandbox: bool
    amend: str | None
    earlier: Earlier | None
    reason: str | None
    check_ready: Callable[[Setup], None]
    """Called as soon as the plan is known, so that a missing key does not wait for the rehearsal."""
    tell: Callable[[str], None]


def prepare_new(request: RunOptions) -> tuple[Setup, list[Entry]]:
    earlier, empty = request.earlier, State()
    if request.code and not request.code.files and not request.sandbox:
        raise InputError(
            "A study that has no file cannot be registered, so it runs only with sandbox=True. "
            "Save it as a file, as with %%writefile in a notebook, and pass that path."
        )
    if earlier and not (request.reason or "").strip():
        raise InputError("Give a reason with --reason. The disclosure quotes it.")
    before = earlier.history.state if earlier else None
    setup = set_up(request.plan, request.code, earlier=before)
    with active(setup.code):
        seed = choose_seed(setup.plan, request.sandbox, before)
        warnings = check_models(setup.plan, request.sandbox)
        request.check_ready(setup)
    rehearsal = rehearse(setup, seed, None, before.files if before else ())
    setup = rehearsal.setup
    with active(setup.code):
        setup = replace(setup, plan=with_caps(setup.plan, empty, rehearsal.passed["ceiling_usd"]))
        derived = derivation(setup, earlier, request.reason or "") if earlier else None
        entries = [
            registration(
                setup,
                None if _leaves_the_seed(setup.plan, earlier) else seed,
                simulated=request.sandbox,
                derived=derived,
            ),
            *stored_files(setup.code, empty),
            *frozen_rows(setup, empty),
            rehearsal.entry,
        ]
        notices = [_cost(setup.plan, empty, rehearsal.passed, request.sandbox), *warnings]
    notices += [forecast(setup, earlier, seed)] if earlier else []
    return _checked(
        request, setup, entries, [*notices, *_stores(setup), *_passed(rehearsal), *_first_prompt(rehearsal)]
    )


def prepare_resume(request: RunOptions, state: State) -> tuple[Setup, list[Entry]]:
    """The events put the resume's differences on the record. A study that has ended can only be amended."""
    code, path, ended = request.code, request.ledger, state.stage in ("finished", "stopped")
    reason = (request.amend or "").strip()
    edited = code is not None and not is_registered(code, path, state, exactly=bool(reason))
    if code and edited and code.files:
        code = StudyCode.in_place(code.path)
    setup = set_up(request.plan, code, state)
    with active(code):
        setup = replace(setup, plan=with_caps(setup.plan, state))
        entries, changes = software_change(setup, state), operational_changes(setup, state)
        if (changes or edited) and not reason:
            what = (
                listing(changes)
                if changes
                else "The study file differs from the registered one, or a file beside it does."
            )
            raise InputError(f"{what}\nRestore it, or put the change on the record with --amend REASON.")
        if not (ended or state.seed or setup.plan.operations.timestamp_url):
            raise InputError(
                "The seed is to come from the first timestamp, so the plan needs a timestamp_url."
            )
        if not ended:
            request.check_ready(setup)
    amends, notices, rehearsal = bool(changes or edited), _stale_tables(request, setup), None
    if reason and not amends:
        notices.append("Nothing differs from the registered plan, so no amendment is logged.")
    if ended and not amends:
        return _checked(request, setup, [], notices)
    if edited or (state.pause and state.pause["cause"] == "error"):
        _check_fit(path, setup)
    if edited or (not ended and (entries or amends or not state.counts["rehearsal.passed"])):
        rehearsal = rehearse(setup, state.seed, state.formats, state.files)
        setup = rehearsal.setup
        notices += [*(_stores(setup) if edited else ()), *_passed(rehearsal)]
        if edited:
            _check_fit(path, setup)
    with active(setup.code):
        if edited or set(state.files.values()) - state.stored_files:
            entries += stored_files(setup.code, state)
        if amends:
            entries.append(amendment(request.amend or "", changes, files_after(setup.code, state, edited)))
        if not ended:
            entries += [*frozen_rows(setup, state), *([rehearsal.entry] if rehearsal else [])]
            notices.insert(
                0,
                _cost(setup.plan, state, rehearsal.passed if rehearsal else state.rehearsal, request.sandbox),
            )
    return _checked(request, setup, entries, notices)


def _leaves_the_seed(plan: Plan, earlier: Earlier | None) -> bool:
    """Whether the first timestamp is to give the seed. The rehearsal then has one of its own."""
    return plan.seed is None and earlier is None and plan.operations.timestamp_url is not None


def _checked(
    request: RunOptions, setup: Setup, entries: list[Entry], notices: list[str]
) -> tuple[Setup, list[Entry]]:
    keys = known_keys(setup.plan)
    for type, data, _ in entries:
        if variable := key_in(data, keys):
            what = f"A row of {data['table']}" if type == "row.frozen" else "The plan or the reason"
            raise InputError(f"{what} holds the key in {variable}, so nothing was logged. Take the key out.")
    for notice in notices:
        request.tell(notice)
    return setup, entries


def _check_fit(path: Path, setup: Setup) -> None:
    """A resume skips the units that have ended. After a fault or an edit, they are executed again first."""
    history = read_history(path.absolute(), whole=True)
    with active(setup.code):
        found = reexecute(setup.study.protocol, setup.study.events, setup.plan, history)
    if problem := next(iter(found.errors), found.mismatch):
        advice = f"{changed_packages(history.state.packages)}\n{DERIVE}".lstrip()
        raise InputError(f"The study does not fit {path}, so nothing was changed: {problem}.\n{advice}")


def _stale_tables(request: RunOptions, setup: Setup) -> list[str]:
    folders = [
        Path(p).parent for p in (request.plan, setup.code) if p is not None and not isinstance(p, Plan)
    ]
    notices: list[str] = []
    for name, items in setup.plan.item_tables().items():
        for folder in [folder for folder in folders if (folder / items.file).is_file()][:1]:
            with suppress(InputError):
                if read_table(items, folder) != setup.materials.tables[name]:
                    notices.append(
                        f"{items.file} has changed, and the run keeps to the registered rows. {DERIVE}"
                    )
    return notices


def _stores(setup: Setup) -> list[str]:
    files: Files = setup.code.files if setup.code else {}
    stored = [f"{name} ({counted(len(content), 'byte')})" for name, content in files.items()]
    stored += [f"{name} ({counted(len(rows), 'row')})" for name, rows in setup.materials.tables.items()]
    return (
        [f"The ledger stores {', '.join(stored) if len(stored) <= 50 else listed(stored)}."] if stored else []
    )


def _passed(rehearsal: Rehearsal) -> list[str]:
    return [*rehearsal.notices, "The rehearsal against the sandbox passed."]


def _first_prompt(rehearsal: Rehearsal) -> list[str]:
    """A mistake in a template is easiest to see once it is filled in."""
    if rehearsal.first_call is None:
        return []
    keys = known_keys(rehearsal.setup.plan)
    texts = [
        f"{turn.role}: " + (without_keys(part.text, keys) if part.kind == "text" else f"({part.kind})")
        for turn in request_turns(rehearsal.first_call.call.intent["request"])
        for part in turn.parts
    ]
    shown = indent(clip("\n".join(texts), _SHOWN_CHARACTERS), "  | ", lambda _: True)
    return [f"Its first prompt was:\n{shown}"]


def _cost(plan: Plan, state: State, rehearsed: dict[str, Any], sandbox: bool) -> str:
    size, caps, phases = plan.size(), plan.operations, rehearsed.get("phases", {})
    units = ", ".join(counted(n, f"{name} unit") for name, n in phases.items()) if len(phases) > 1 else ""
    text = (
        f"{plan.study}: {units or counted(size.units, size.unit)}, {counted(size.calls, 'call')}. "
        f"Worst-case cost ${worst_case_usd(plan, rehearsed.get('ceiling_usd', 0.0)):,.2f}, "
        f"capped at {caps.max_calls:,} attempts and ${caps.max_usd:,.2f}."
    )
    if state.spend.calls:
        text += f" Resuming after {state.spend.calls:,} attempts and ${state.spend.usd:,.4f}."
    return f"SIMULATED: nothing is spent. {text}" if sandbox else text
