"""The viewer's pages. They all stand side by side under the token, so that every link is relative."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from ...schemas.errors import InputError, StudyLedgerError
from ..display import markup
from ..report.evidence import LINE_BYTES, raw_events
from ..report.templating import TEMPLATES as REPORT_TEMPLATES
from ..transcripts.index import Unit
from ..transcripts.reading import read_transcript
from . import stream
from .follower import Follower, RunSnapshot
from .report import Report
from .sql_box import SqlBox

T = TypeVar("T")

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPT = markup.source("live.js", _TEMPLATES)
_STYLE = Markup("\n").join(
    [
        markup.source("results.css"),
        markup.source("page.css", REPORT_TEMPLATES),
        markup.source("viewer.css", _TEMPLATES),
    ]
)
_POLICY = (
    f"default-src 'none'; script-src {markup.script_hash(_SCRIPT)}; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_PAGE_SIZE = 100
_TEXT_CHARACTERS = 500_000
_WHOLE_LINE_BYTES = 5_000_000
_WAIT_FOR_LOADING_SECONDS = 3
_FILTERS: dict[str, Callable[[Unit], bool]] = {
    "finished": lambda unit: unit.status == "finished",
    "unfinished": lambda unit: unit.status == "started",
    "dropped": lambda unit: unit.status == "dropped",
    "with incidents": lambda unit: unit.incidents > 0,
}


@dataclass(frozen=True)
class Slice(Generic[T]):
    """One page of a long list."""

    items: Sequence[T]
    first: int
    total: int
    previous: str | None
    next: str | None


class Pages:
    def __init__(self, follower: Follower, sql_box: SqlBox, report: Report) -> None:
        self._follower, self._sql_box, self._report = follower, sql_box, report

    def routes(self) -> list[Route]:
        pages = {
            "/": self.overview,
            "/units": self.units,
            "/unit": self.unit,
            "/events": self.events,
            "/event": self.event,
            "/sql": self.sql,
            "/report": self.report,
        }
        return [Route(path, partial(self._answer, page), methods=["GET"]) for path, page in pages.items()]

    def overview(self, request: Request, moment: RunSnapshot) -> Response:
        version = hash(
            (moment.events, str(moment.status), moment.pace and round(moment.pace.calls), moment.problem)
        )
        if _has_seen(request, version):
            return Response(status_code=204)
        incidents = moment.contents.incidents
        return self._page(
            "overview",
            moment,
            version=version,
            latest=stream.rows(moment, range(moment.events, max(0, moment.events - 25), -1)),
            incidents=stream.rows(moment, incidents[:-6:-1]),
            all_incidents=len(incidents),
        )

    def units(self, request: Request, moment: RunSnapshot) -> Response:
        phrase, which = request.query_params.get("q", "").strip(), request.query_params.get("which", "")
        units = list(moment.contents.index.units.values())
        found = list(filter(_FILTERS[which], units)) if which in _FILTERS else units
        found = moment.contents.search.among(found, phrase) if phrase else found
        return self._page(
            "units",
            moment,
            page=_slice(request, found),
            total=len(units),
            phrase=phrase,
            which=which,
            filters=_FILTERS,
        )

    def unit(self, request: Request, moment: RunSnapshot) -> Response:
        index = moment.contents.index
        unit = index.units.get(name := request.query_params.get("name", ""))
        if unit is None:
            return self._message(moment, "No such unit", f"This ledger has no unit {name!r}.", 404)
        if _has_seen(request, version := hash((len(unit.seqs), moment.has_ended, moment.problem))):
            return Response(status_code=204)
        return self._page(
            "unit",
            moment,
            version=version if unit.status in ("", "started") else None,
            unit=unit,
            page=_slice(request, read_transcript(index, unit).entries),
            raw=partial(raw_events, index, limit=LINE_BYTES),
            by_key=index.is_attributed_by_key and bool(unit.status),
            limit=_TEXT_CHARACTERS,
        )

    def events(self, request: Request, moment: RunSnapshot) -> Response:
        contents, which = moment.contents, request.query_params.get("type", "")
        lists = {"": range(1, moment.events + 1), **contents.seqs_by_type, "incidents": contents.incidents}
        page = _slice(request, lists.get(which, ())[::-1])
        counts = {type: len(seqs) for type, seqs in sorted(lists.items())[:500] if type}
        return self._page(
            "events", moment, page=page, rows=stream.rows(moment, page.items), which=which, counts=counts
        )

    def event(self, request: Request, moment: RunSnapshot) -> Response:
        index, seq = moment.contents.index, _number(request, "seq")
        if not 1 <= seq <= moment.events:
            return self._message(moment, "No such event", f"The events run from 1 to {moment.events:,}.", 404)
        [event] = raw_events(index, [seq], _WHOLE_LINE_BYTES)
        return self._page("event", moment, event=event, unit=index.owners[seq - 1])

    def sql(self, request: Request, moment: RunSnapshot) -> Response:
        query, answer, error = request.query_params.get("q", ""), None, ""
        try:
            answer = self._sql_box.ask(query) if query.strip() else None
        except InputError as refusal:
            error = str(refusal)
        tables = None if answer else self._sql_box.listing()
        return self._page(
            "sql", moment, query=query.replace("\r\n", "\n"), answer=answer, error=error, tables=tables
        )

    def report(self, request: Request, moment: RunSnapshot) -> Response:
        if moment.has_ended and (page := self._report.page()):
            return HTMLResponse(page)
        text = "The report appears once the study has ended. Until then, no result is shown by condition."
        return self._message(moment, "No report yet", text, 200)

    def _answer(self, page: Callable[[Request, RunSnapshot], Response], request: Request) -> Response:
        follower = self._follower
        if not follower.loaded.wait(_WAIT_FOR_LOADING_SECONDS):
            text = f"{len(follower.contents.index.owners):,} events have been verified and read so far."
            response = self._message(follower.moment, "Loading", text, 503)
            response.headers["refresh"] = "0"
            return response
        try:
            return page(request, follower.moment)
        except (StudyLedgerError, OSError) as error:
            return self._message(follower.moment, "This page cannot be shown", str(error), 500)

    def _message(self, moment: RunSnapshot, title: str, text: str, status: int) -> Response:
        return self._page("message", moment, status, title=title, text=text)

    def _page(self, name: str, moment: RunSnapshot, status: int = 200, /, **values: Any) -> Response:
        shared = {"ledger": self._follower.path.name, "style": _STYLE, "script": _SCRIPT, "version": None}
        template = markup.environment(_TEMPLATES, REPORT_TEMPLATES).get_template(f"view_{name}.html")
        html = template.render({**shared, **values, "moment": moment, "here": name})
        return HTMLResponse(html, status, {"content-security-policy": _POLICY})


def _has_seen(request: Request, version: int) -> bool:
    """A page that follows the ledger asks again and again, and names the version that it shows."""
    return request.headers.get("x-seen") == str(version)


def _number(request: Request, name: str) -> int:
    text = request.query_params.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def _slice(request: Request, items: Sequence[T]) -> Slice[T]:
    last = max(1, -(-len(items) // _PAGE_SIZE))
    number = min(max(1, _number(request, "page")), last)

    def link(to: int) -> str | None:
        return f"?{urlencode({**request.query_params, 'page': to})}" if 1 <= to <= last else None

    start = (number - 1) * _PAGE_SIZE
    return Slice(items[start : start + _PAGE_SIZE], start + 1, len(items), link(number - 1), link(number + 1))
