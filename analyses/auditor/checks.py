"""The audit, as a list of checks. It only reads, and executes only the code that its caller trusts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...ledger.checkpoints.heads import check_against
from ...ledger.log.format import Event
from ...ledger.log.reader import StrPath
from ...ledger.log.verify import Verification, verify
from ...ledger.runner.collector import collecting_rarely
from ...ledger.steps.history import FAMILIES, History
from ...ledger.steps.performer import Note
from ...ledger.steps.phases import count_phases
from ...ledger.steps.reexecution import Reexecution, reexecute
from ...ledger.steps.state import UNIT_EVENTS
from ...ledger.study.code import StudyCode, StudySource, active, is_registered, open_study
from ...ledger.study.definition import Study
from ...ledger.study.discovery import changed_packages
from ...schemas.errors import CheckFailed
from ...schemas.plan import Plan
from ...schemas.wording import counted, listed
from .conduct import Conduct
from .disclosure import disclose, left_out, summarise
from .findings import Audit, Check, Deviation, allowed, violation
from .incidents import Incidents
from .lineage import check_lineage
from .lines import valid_events
from .remarks import Remarks
from .shares import in_shares
from .timestamps import Timestamps
from .withheld import Withheld


@dataclass(frozen=True)
class Audited:
    """An audit, with what an analysis needs of it."""

    audit: Audit
    study: Study | None
    plan: Plan | None
    """As registered, if the study is at hand and the plan is valid."""
    implied: Sequence[Note]
    """The events that complete the units whose calls are all in the log."""
    analysable: bool
    """False for a withheld copy whose analysis would not give the original's numbers."""


def audit(
    ledger: StrPath,
    *,
    study: StudySource = None,
    trust_code: bool = False,
    checkpoints: Sequence[StrPath] = (),
    public_keys: Sequence[StrPath] = (),
    earlier: StrPath | None = None,
    timestamp_roots: Sequence[StrPath] = (),
) -> Audit:
    """Derive the deviation disclosure from the log alone. A derived ledger is also held against `earlier`."""
    return audit_with_plan(
        Path(ledger),
        open_study(ledger, study, trust_code),
        checkpoints,
        public_keys,
        earlier,
        timestamp_roots,
    ).audit


@collecting_rarely()
def audit_with_plan(
    path: Path,
    code: StudyCode | None,
    checkpoints: Sequence[StrPath] = (),
    public_keys: Sequence[StrPath] = (),
    earlier: StrPath | None = None,
    timestamp_roots: Sequence[StrPath] = (),
    further: Callable[[Audited], tuple[Check, list[Deviation]]] | None = None,
) -> Audited:
    """`further` is one more check, which is made if the others pass."""
    # 1. The chain. The other checks go on with its sound prefix.
    verification, path = verify(path), path.absolute()
    found = _chain(verification)

    # 2. Each line's reading and schema, and 3. order and conduct, in one pass.
    history = History(path, verification.end)
    state = history.state
    withheld, timestamps = Withheld(verification, state), Timestamps()
    conduct, incidents, remarks = (
        Conduct(history, code, withheld.stubs),
        Incidents(path, state),
        Remarks(state),
    )
    keyless, own = list[Event](), list[Event]()
    with active(code):
        for offset, event in valid_events(path, verification.end, found, conduct.schemas, withheld.stubs):
            if conduct.admits(event):
                incidents.see(event)
                remarks.see(event)
                timestamps.see(event)
                if withheld.see(event):
                    state.apply(event.type, event.key, event.data)
                else:
                    history.add(offset, event.type, event.key, event.data)
                if event.key is None and (
                    event.type in FAMILIES or not history.belongs_to_the_engine(event.type)
                ):
                    keyless.append(event._replace(data={}))
                if conduct.study and conduct.study.caveats and event.type not in FAMILIES:
                    own.append(event)
    found += conduct.violations()
    study, plan = conduct.study, conduct.plan

    # 4. The earlier ledger, if this one is derived from it.
    found += check_lineage(history, Path(earlier)) if earlier else ()

    # 5. The study, executed again.
    obstacle, rerun = withheld.obstacle or _obstacle(state.stage, plan), Reexecution()
    has_a_run = study and plan and state.stage != "imported"
    if has_a_run and not (is_registered(code, path, state) if code else state.study_sha256 is None):
        text = "The study's files are not the recorded ones. `run --amend REASON` records a change."
        found.append(violation("study_file", [], text))
    if study and plan and not obstacle:
        execute = partial(reexecute, study.protocol, study.events, plan, history, keyless=keyless)
        with active(code):
            rerun = in_shares(lambda repeats: execute(repeats=repeats), history, withheld.repeats)
        found += _deviations(rerun)
        if rerun.findings and (cause := changed_packages(state.packages)):
            found.append(violation("mismatch", [], f"The study does not give what the log holds. {cause}"))
        for note in (note for note in rerun.implied if note.type in UNIT_EVENTS):
            incidents.see(Event(0, "", note.type, note.key, note.data, "", ""))
            state.apply(note.type, note.key, note.data)

    # 6. Checkpoints and timestamps, for what the log cannot show about itself.
    covered, contradicted, sizes = _checkpoints(verification, checkpoints, public_keys)
    dated, misdated = timestamps.check(verification, timestamp_roots)
    found += [*misdated, *withheld.deviations(sizes)]

    drops = list(incidents.drops(study.contingencies if study else {}))
    with active(code):
        declared = list(_declared(study, plan, own)) if study else []
    deviations = sorted(
        [*drops, *found, *contradicted, *incidents.others(), *declared], key=lambda d: d.allowed
    )
    attrition = incidents.attrition()
    lineage = Check("the earlier ledger", bool(earlier), "" if earlier else "name it with `audit --from`")
    result = Audit(
        ok=all(deviation.allowed for deviation in deviations),
        status=0,
        head=verification.end.hash,
        events=verification.end.seq,
        study=state.plan.get("study"),
        state=state.stage,
        simulated=state.simulated,
        imported=state.stage == "imported",
        derived=state.derived is not None,
        addresses=tuple(incidents.addresses),
        unit=incidents.unit,
        planned=attrition[0].count if attrition else None,
        realized=attrition[-1].count if attrition else None,
        attrition=tuple(attrition),
        other_phases=tuple(count_phases(state)[1:]),
        remarks=(*remarks.warnings(), *remarks.notes(), *incidents.remarks, *_unfinished(rerun)),
        deviations=tuple(deviations),
        checks=(
            Check("hash chain", True),
            Check("event schemas", True),
            Check("order and conduct", bool(attrition), "" if attrition else obstacle),
            Check("re-execution of the study", not obstacle, obstacle),
            *([lineage] if state.derived else []),
            *withheld.checks(),
            covered,
            *dated,
        ),
        summary="",
        disclosure="",
    )
    analysable = withheld.closing is None or withheld.closing.analysable
    if further and result.ok:
        check, failed = further(Audited(result, study, plan, rerun.implied, analysable))
        result = replace(
            result, ok=not failed, checks=(*result.checks, check), deviations=(*failed, *deviations)
        )
    result = replace(result, status=1 if not result.ok else 4 if left_out(result) else 0)
    result = replace(result, summary=summarise(result, drops, [*withheld.warnings(), *remarks.warnings()]))
    return Audited(
        replace(result, disclosure=disclose(result, drops)), study, plan, rerun.implied, analysable
    )


def _declared(study: Study, plan: Plan | None, own: Sequence[Event]) -> Iterator[Deviation]:
    """What the study itself wants disclosed."""
    yield from (allowed("caveat", [], text) for text in (study.caveats(own) if study.caveats else ()))
    yield from (
        allowed("departure", [], text)
        for text in (study.departures(plan) if study.departures and plan else ())
    )


def _unfinished(rerun: Reexecution) -> list[str]:
    places = [
        f"{unit} had {replies:,} replies and lacks {key}" for unit, (replies, key) in rerun.unfinished.items()
    ]
    return [f"How far each unfinished unit got: {'; '.join(places[:1000])}."] if places else []


def _chain(verification: Verification) -> list[Deviation]:
    try:
        verification.require()
    except CheckFailed:
        line = verification.first_bad_line or 1
        text = (
            f"The chain breaks at line {line}: {verification.problem}. Only the lines before it were audited."
        )
        return [violation("broken_chain", [line], text)]
    if verification.ok:
        return []
    return [allowed("torn_tail", [], "The file ends in an unfinished line, which was not audited.")]


def _deviations(rerun: Reexecution) -> Iterator[Deviation]:
    for kind, seqs, text in rerun.findings:
        yield violation(kind, filter(None, seqs), f"{text}.")
    if ends := [note.data["unit"] for note in rerun.implied if note.type in UNIT_EVENTS]:
        yield allowed(
            "completed",
            [],
            f"The log holds every call of {counted(len(ends), 'unit')} ({listed(ends)}), but no end. "
            "The audit and the analysis count them as the study ends them.",
        )
    if strays := sorted(rerun.strays):
        names = listed([f"{event.type} {event.key or 'with no key'}" for event in strays])
        text = f"The study does not account for {counted(len(strays), 'event')}: {names}."
        yield violation("unaccounted_event", (event.seq for event in strays), text)
    if foreign := sorted(rerun.foreign):
        types = listed(sorted({event.type for event in foreign}))
        text = f"The log also holds {counted(len(foreign), 'event')} that the study did not write ({types})."
        yield allowed("added_events", (event.seq for event in foreign), text)


def _obstacle(stage: str, plan: Plan | None) -> str:
    """Why the study cannot be executed again."""
    if stage == "unregistered":
        return "no plan is registered"
    if stage == "imported":
        return "imported data have no protocol to execute"
    return "" if plan else "name the study's file with --study, or use --trust-code"


def _checkpoints(
    chain: Verification, files: Sequence[StrPath], keys: Sequence[StrPath]
) -> tuple[Check, list[Deviation], list[int]]:
    """Also gives the size of each checkpoint that holds."""
    if not files and not keys:
        return (
            Check("checkpoints", False, "none given, so a cut tail or a consistent rewrite would not show"),
            [],
            [],
        )
    results = check_against(chain, files, keys)
    held = [
        f"events 1 to {r.size}, {f'signed by {r.signer}' if r.signer else 'no signature checked'}"
        for r in results
        if r.ok
    ]
    failed = [
        violation("checkpoint", [], f"Checkpoint {r.file.name}: {r.problem}.") for r in results if not r.ok
    ]
    return Check("checkpoints", True, "; ".join(held)), failed, [r.size or 0 for r in results if r.ok]
