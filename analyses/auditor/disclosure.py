"""An audit in words: the summary, the Markdown disclosure, and the text for a terminal."""

import re
import textwrap
from collections.abc import Sequence

from ...schemas.wording import counted, in_markdown, listed, plural, printable
from .findings import Audit, Check, Deviation
from .timestamps import TIMESTAMPS
from .withheld import WITHHELD_LINES

_STATES = {
    "unfinished": "The run is UNFINISHED, so these numbers can still change.",
    "stopped": "The study was stopped early.",
    "imported": "The data were IMPORTED, and the log cannot vouch for how they were gathered.",
}
_OPTIONAL = ("checkpoints", "the earlier ledger", TIMESTAMPS)
"""Checks that need more than the ledger and its study."""
DERIVED = "DERIVED: this plan was registered after an earlier ledger had been run, not before the data."


def summarise(audit: Audit, drops: Sequence[Deviation], warnings: Sequence[str]) -> str:
    """The lines that a reader must see before any result."""
    lines: list[str] = []
    if violations := [deviation for deviation in audit.deviations if not deviation.allowed]:
        kinds = sorted({deviation.kind for deviation in violations})
        lines.append(
            f"AUDIT FAILED: {counted(len(violations), 'violation')} ({listed(kinds)}). "
            "Do not rely on this ledger."
        )
    if audit.simulated:
        lines.append(
            "SIMULATED: these data come from the sandbox, and say nothing about any real model or platform."
        )
    lines += [*[DERIVED] * audit.derived, *warnings]
    if audit.planned is None:
        sentences = [
            f"No plan is registered in these {counted(audit.events, 'event')}, so none could be held to."
        ]
    elif audit.imported:
        sentences = [
            f"Realized n = {counted(audit.realized or 0, audit.unit)}; the plan asked for {audit.planned:,}."
        ]
    else:
        sentences = [f"Realized n = {audit.realized:,} of {counted(audit.planned, audit.unit)}."]
    sentences += [
        f"Apart from these, {p.finished:,} of {counted(p.planned, p.noun)} finished."
        for p in audit.other_phases
    ]
    sentences += [_STATES.get(audit.state, ""), *(drop.text for drop in drops)]
    if others := sum(deviation.allowed for deviation in audit.deviations) - len(drops):
        sentences.append(f"The disclosure lists {counted(others, 'further allowed deviation')}.")
    elif not audit.deviations and audit.planned is not None:
        sentences.append("No deviation from the plan was found.")
    sentences += [f"NOT CHECKED: {check.name} ({check.note})." for check in left_out(audit)]
    return "\n".join(printable(line) for line in [*lines, " ".join(filter(None, sentences))])


def left_out(audit: Audit) -> list[Check]:
    """The checks that this ledger calls for, and did not get."""
    if audit.state in ("unregistered", "imported"):
        return [check for check in audit.checks if check.name == WITHHELD_LINES]
    return [check for check in audit.checks if not check.applied and check.name not in _OPTIONAL]


def disclose(audit: Audit, drops: Sequence[Deviation]) -> str:
    blocks = ["## Deviation disclosure", *map(in_markdown, audit.summary.split("\n"))]
    if rest := [deviation for deviation in audit.deviations if deviation not in drops]:
        blocks.append(
            "\n".join(f"- {'' if d.allowed else '**Violation.** '}{in_markdown(_cited(d))}" for d in rest)
        )
    blocks += [_fenced(deviation.diff) for deviation in audit.deviations if deviation.diff]
    blocks += [in_markdown(remark) for remark in audit.remarks if printable(remark) not in audit.summary]
    if audit.attrition:
        rows = [f"| {in_markdown(stage.label)} | {stage.count:,} |" for stage in audit.attrition]
        blocks.append(
            "\n".join([f"| Stage | {in_markdown(plural(audit.unit).capitalize())} |", "|---|--:|", *rows])
        )
    if audit.addresses:
        blocks.append(in_markdown(f"Calls went to {listed(audit.addresses)}."))
    applied = "; ".join(c.name + (f" ({c.note})" if c.note else "") for c in audit.checks if c.applied)
    skipped = "; ".join(f"{c.name} ({c.note})" for c in audit.checks if not c.applied)
    blocks.append(
        f"Derived by `studyledger audit` from a ledger of {counted(audit.events, 'event')} "
        f"with head hash `{audit.head}`. "
        + in_markdown(f"Checked: {applied}." + (f" Not checked: {skipped}." if skipped else ""))
    )
    return "\n\n".join(blocks) + "\n"


def as_text(audit: Audit) -> str:
    verdict = "FAILED" if not audit.ok else "passed in part" if left_out(audit) else "passed"
    lines = [f"Audit {verdict}: {audit.study or 'no study'}, {audit.state}"]
    lines[0] += ", SIMULATED" * audit.simulated
    if audit.attrition:
        lines += [
            "",
            f"Attrition, in {plural(audit.unit)}",
            *(f"  {s.count:>7,}  {s.label}" for s in audit.attrition),
        ]
    lines += ["", "Deviations" if audit.deviations else "Deviations: none"]
    for deviation in audit.deviations:
        text = f"{'allowed' if deviation.allowed else 'VIOLATION':<9}  {deviation.kind}: {_cited(deviation)}"
        lines += textwrap.wrap(
            printable(text), 100, initial_indent="  ", subsequent_indent=" " * 13, break_on_hyphens=False
        )
    lines += ["", "Checks"]
    lines += [
        f"  {'applied' if c.applied else 'skipped':<9}  {c.name}{f': {c.note}' if c.note else ''}"
        for c in audit.checks
    ]
    return "\n".join([*map(printable, lines), "", audit.disclosure.rstrip()])


def _fenced(diff: str) -> str:
    """A code block that nothing in the diff can close."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", diff)))
    return f"{fence}diff\n{printable(diff, keep_newlines=True)}\n{fence}"


def _cited(deviation: Deviation) -> str:
    seqs = deviation.events
    return deviation.text + (f" (Event{'s' if seqs[1:] else ''} {listed(seqs)}.)" if seqs else "")
