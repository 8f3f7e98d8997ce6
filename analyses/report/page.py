"""The report of a ledger, as one page that needs no other file and no network."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup

from ...ledger.log.outputs import spare_ledgers
from ...ledger.log.reader import StrPath
from ...ledger.steps.signals import explain
from ...ledger.study.code import StudyCode, StudySource, active, open_study
from ...schemas.errors import InputError
from ...schemas.wording import printable
from ..analysis import examine
from ..auditor.disclosure import left_out
from ..auditor.findings import Audit
from ..display import drawing, markup
from ..results import Figure, Result
from ..transcripts.index import read_index
from . import evidence, record, transcripts
from .files import Files
from .opening import opening_of
from .templating import TEMPLATES, render

PAGE_BYTES = 4_900_000
"""The transcripts get the room that the rest of the page leaves."""
_LEAST_ROOM = 300_000
_PLACE_OF_TRANSCRIPTS = "<!-- transcripts -->"


def write_report(
    ledger: StrPath,
    out: StrPath,
    *,
    study: StudySource = None,
    trust_code: bool = False,
    files: StrPath | None = None,
    checkpoints: Sequence[StrPath] = (),
    public_keys: Sequence[StrPath] = (),
) -> tuple[Audit, Result | None]:
    """Write the page to `out`, and its figures and tables to the folder `files`.

    The page is written also if the audit finds a violation, and then says so at its top.
    """
    path, target = Path(ledger), Path(out)
    _check_target(target)
    code = open_study(path, study, trust_code)
    with (
        examine(path, study=code, checkpoints=checkpoints, public_keys=public_keys) as found,
        drawing.style(),
    ):
        audit, db, result = found.audit, found.db, found.result
        index = read_index(path, audit.events)
        flow = [record.attrition_figure(audit)] if audit.attrition else []
        attrition = [record.attrition_table(audit)] if audit.attrition else []
        figures = _figures(result, code) if result else []
        for figure in [*flow, *figures]:
            drawing.mark(figure.drawing, audit.simulated, audit.ok, exploratory=figure.exploratory)
        sections = result.all_sections() if result else ()
        usage = record.usage(db, audit, index)
        tables = [table for section in [*sections, usage] for table in section.tables]
        saved = Files(path, audit, [*figures, *flow], [*tables, *attrition])
        script = _script(figures)
        page = render(
            "page.html",
            ledger=path.name,
            audit=audit,
            marks=drawing.warning_words(audit.simulated, audit.ok),
            verdict=result.announcement() if result else None,
            code=code,
            opening=opening_of(path, found),
            is_partly_checked=bool(left_out(audit)),
            summary=_summary(audit),
            evidence=evidence.gather(index, audit.deviations),
            units_searched=evidence.UNITS,
            has_transcripts=bool(index.units),
            place_of_transcripts=Markup(_PLACE_OF_TRANSCRIPTS),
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
            script_hash=Markup(markup.script_hash(script)),
        )
    room = max(_LEAST_ROOM, PAGE_BYTES - len(page.encode()))
    page = page.replace(_PLACE_OF_TRANSCRIPTS, transcripts.embedded(index, room), 1)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(page.encode())
    if files is not None:
        saved.save(Path(files))
    return audit, result


def _check_target(target: Path) -> None:
    spare_ledgers(target)
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{target}: a report's name must end in .html. For a PDF, print it from a browser.")


def _summary(audit: Audit) -> list[str]:
    """The summary's paragraphs, less the sentences that the list of deviations gives just below them."""
    text = audit.summary
    for deviation in audit.deviations[: evidence.DEVIATIONS]:
        text = text.replace(f" {deviation.text}", "")
    return [*text.split("\n"), *(remark for remark in audit.remarks if printable(remark) not in text)]


def _figures(result: Result, study: StudyCode | None) -> list[Figure]:
    try:
        with active(study):
            figures = result.all_figures()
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
    return Markup("\n").join([markup.source("results.css"), markup.source("page.css", TEMPLATES), *own])


def _script(figures: Sequence[Figure]) -> Markup:
    """All of the page's code. The content security policy lets nothing else run."""
    calls = [
        Markup(f"explore({number}, {figure.explorer.script});")
        for number, figure in enumerate(figures, 1)
        if figure.explorer
    ]
    return Markup("\n").join([markup.source("page.js", TEMPLATES), *calls])
