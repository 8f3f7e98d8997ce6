"""The audit, as a list of checks. It only reads, and only the user's own --study file is ever executed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...ledger.checkpoints.heads import check_against
from ...ledger.log.format import Event
from ...ledger.log.reader import StrPath
from ...ledger.log.verify import Verification, verify
from ...ledger.steps.history import FAMILIES, History, is_about_the_run
from ...ledger.steps.reexecution import Reexecution, reexecute
from ...ledger.study.definition import StudyFile, load_study_file
from ...schemas.errors import CheckFailed
from ...schemas.plan import Plan
from ...schemas.wording import counted, listed
from .conduct import Conduct
from .disclosure import disclose, summarise
from .findings import Audit, Check, Deviation, allowed, violation
from .incidents import Incidents
from .lines import valid_events


def audit(
    ledger: StrPath,
    *,
    study: StrPath | None = None,
    checkpoints: Sequence[StrPath] = (),
    public_keys: Sequence[StrPath] = (),
) -> Audit:
    """Derive the deviation disclosure from the log alone."""
    return audit_with_plan(
        Path(ledger), load_study_file(Path(study)) if study else None, checkpoints, public_keys
    )[0]


def audit_with_plan(
    path: Path,
    file: StudyFile | None,
    checkpoints: Sequence[StrPath] = (),
    public_keys: Sequence[StrPath] = (),
) -> tuple[Audit, Plan | None]:
    # 1. The chain. The other checks go on with its sound prefix.
    verification = verify(path)
    found = _chain(verification)

    # 2. Each line's reading and schema, and 3. order and conduct, in one pass.
    history = History(path, verification.end)
    state = history.state
    conduct, incidents = Conduct(state, file), Incidents(state)
    keyless, own = list[Event](), list[Event]()
    for offset, event in valid_events(path, verification.end, found):
        if conduct.admits(event):
            incidents.see(event)
            history.add(offset, event)
            if event.key is None and not is_about_the_run(event.type):
                keyless.append(event._replace(data={}))
            if conduct.study and conduct.study.caveats and event.type not in FAMILIES:
                own.append(event)
    found += conduct.violations()
    study, plan = conduct.study, conduct.plan

    # 4. The study, executed again.
    obstacle = _obstacle(state.stage, plan)
    if study and plan and not obstacle:
        if (file.sha256 if file else None) != state.study_sha256:
            text = "The study file is not the recorded one. `run --amend REASON` puts a change on the record."
            found.append(violation("study_file", [], text))
        found += _deviations(reexecute(study, plan, history, keyless))

    # 5. Checkpoints, for what the log cannot show about itself.
    covered, contradicted = _checkpoints(verification, checkpoints, public_keys)

    drops = list(incidents.drops(study.contingencies if study else {}))
    caveats = [allowed("caveat", [], text) for text in study.caveats(own)] if study and study.caveats else []
    deviations = sorted(
        [*drops, *found, *contradicted, *incidents.others(), *caveats], key=lambda d: d.allowed
    )
    attrition = incidents.attrition()
    result = Audit(
        ok=all(deviation.allowed for deviation in deviations),
        head=verification.end.hash,
        events=verification.end.seq,
        study=state.plan.get("study"),
        state=state.stage,
        simulated=state.simulated,
        imported=state.stage == "imported",
        addresses=tuple(incidents.addresses),
        unit=incidents.unit,
        planned=attrition[0].count if attrition else None,
        realized=attrition[-1].count if attrition else None,
        attrition=tuple(attrition),
        deviations=tuple(deviations),
        checks=(
            Check("hash chain", True),
            Check("event schemas", True),
            Check("order and conduct", bool(attrition), "" if attrition else obstacle),
            Check("re-execution of the study", not obstacle, obstacle),
            covered,
        ),
        summary="",
        disclosure="",
    )
    result = replace(result, summary=summarise(result, drops))
    return replace(result, disclosure=disclose(result, drops)), plan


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
    return "" if plan else "name the study's file with --study"


def _checkpoints(
    chain: Verification, files: Sequence[StrPath], keys: Sequence[StrPath]
) -> tuple[Check, list[Deviation]]:
    if not files and not keys:
        return Check(
            "checkpoints", False, "none given, so a cut tail or a consistent rewrite would not show"
        ), []
    results = check_against(chain, files, keys)
    held = [
        f"events 1 to {r.size}, {f'signed by {r.signer}' if r.signer else 'no signature checked'}"
        for r in results
        if r.ok
    ]
    failed = [
        violation("checkpoint", [], f"Checkpoint {r.file.name}: {r.problem}.") for r in results if not r.ok
    ]
    return Check("checkpoints", True, "; ".join(held)), failed
