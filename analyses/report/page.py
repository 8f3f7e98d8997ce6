"""The report of a ledger, as one page that needs no other file and no network."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup

from ...ledger.log.reader import StrPath
from ...ledger.steps.signals import explain
from ...schemas.errors import InputError
from ..analysis import examine
from ..auditor.findings import Audit
from ..results import Figure, Result
from . import drawing, evidence, markup, record
from .files import Files


def write_report(
    ledger: StrPath, out: StrPath, *, study: StrPath | None = None, files: StrPath | None = None
) -> tuple[Audit, Result | None]:
    """Write the page to `out`, and its figures and tables to the folder `files`.

    The page is written also if the audit finds a violation, and then says so at its top.
    """
    path, target = Path(ledger), Path(out)
    _check_target(path, target)
    with examine(path, study=study) as (audit, db, result), drawing.style():
        flow = [record.attrition_figure(audit)] if audit.attrition else []
        attrition = [record.attrition_table(audit)] if audit.attrition else []
        figures = _figures(result, study) if result else []
        for figure in [*flow, *figures]:
            drawing.mark(figure.drawing, audit.simulated, audit.ok)
        sections = result.sections() if result else ()
        usage = record.usage(db, audit)
        tables = [table for section in [*sections, usage] for table in section.tables]
        saved = Files(path, audit, [*figures, *flow], [*tables, *attrition])
        script = _script(figures)
        page = markup.render(
            "page.html",
            ledger=path.name,
            audit=audit,
            marks=drawing.warning_words(audit.simulated, audit.ok),
            verdict=result.headline() if result else None,
            study_file=Path(study).name if study else None,
            opening=_opening(audit),
            evidence=evidence.gather(path, db, audit.deviations),
            attrition=list(zip(flow, attrition, strict=True)),
            figures=figures,
            sections=sections,
            usage=usage,
            period=record.period(db),
            plan=record.registered_plan(db),
            files=saved,
            version=version("studyledger"),
            style=_style(figures),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(page.encode())
    if files is not None:
        saved.save(Path(files))
    return audit, result


def _check_target(ledger: Path, target: Path) -> None:
    if target.exists() and target.samefile(ledger):
        raise InputError(f"{target} is the ledger itself. Give the report another name.")
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{target}: a report's name must end in .html. For a PDF, print it from a browser.")


def _opening(audit: Audit) -> list[str]:
    """The summary's paragraphs, less the sentences that the list of deviations gives just below them."""
    text = audit.summary
    for deviation in audit.deviations[: evidence.DEVIATIONS]:
        text = text.replace(f" {deviation.text}", "")
    return text.split("\n")


def _figures(result: Result, study: StrPath | None) -> list[Figure]:
    try:
        figures = list(result.figures())
        for figure in figures if study else ():
            # Some faults show only when a figure is drawn.
            drawing.render(figure.drawing, "svg")
        return figures
    except Exception as error:
        if study is None:
            raise
        raise InputError(f"The figures of {study} raised {explain(error)}") from error


def _style(figures: Sequence[Figure]) -> Markup:
    own = [Markup(figure.explorer.style) for figure in figures if figure.explorer]
    return Markup("\n").join([markup.source("results.css"), markup.source("page.css"), *own])


def _script(figures: Sequence[Figure]) -> Markup:
    """All of the page's code. The content security policy lets nothing else run."""
    calls = [
        Markup(f"explore({number}, {figure.explorer.script});")
        for number, figure in enumerate(figures, 1)
        if figure.explorer
    ]
    return Markup("\n").join([markup.source("page.js"), *calls])
