"""What an analysis returns. `analyse`, the report and a notebook all show a result from its sections."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl
from duckdb import DuckDBPyConnection
from pydantic import Field, InstanceOf, SerializeAsAny, field_serializer

from ..replay.formats import as_json
from ..replay.frames import as_polars, frame
from ..schemas.wording import counted
from .display.text import alarm, heading, table_text, underlined, wrapped
from .value import Value

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Drawing

_LONG = 60


@dataclass(frozen=True)
class Table:
    name: str
    """Short and unique within a result: it names the frame and the saved file."""
    title: str
    frame: pl.DataFrame
    sql: str
    """The query that gives the table or, if `computed`, the rows behind it. Empty if there is none."""
    computed: bool = False
    long: bool = False
    """Too long for a terminal: `analyse` writes it to a file."""
    exploratory: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    """Paragraphs of plain text."""
    tables: Sequence[Table] = ()
    registered: bool = True
    """False marks the section as not registered wherever it shows."""


@dataclass(frozen=True)
class Explorer:
    """What the report shows in place of a drawing where scripts run."""

    script: str
    """A JavaScript function of the element to fill and of `data`. It is code: put no model text in it."""
    data: Any
    """Anything that JSON holds."""
    caption: str
    style: str = ""


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    drawing: "Drawing"
    explorer: Explorer | None = None
    exploratory: bool = False

    def _repr_html_(self) -> str:
        from .display.markup import for_a_notebook

        return for_a_notebook(figure=self)


def file_stem(ledger: Path, part: Table | Figure, *, simulated: bool, sound: bool) -> str:
    """A saved part's name carries the ledger's marks, since a table has nowhere else to show them."""
    name = re.sub(r"[^\w-]+", "_", part.name)[:60]
    return f"{ledger.stem}{'.simulated' * simulated}{'.unsound' * (not sound)}.{name}"


class Result(Value):
    """The base of every study's result. `analyse` fills in these fields from the audit."""

    simulated: bool = False
    sound: bool = True
    """False if the audit found a violation."""
    head: str = ""
    disclosure: str = ""
    """The first lines of the audit's disclosure."""
    derived: bool = False
    """The ledger is derived from an earlier one, so the result was not registered before the data."""
    as_registered: "SerializeAsAny[Result] | str | None" = None
    """If the study was amended: the result as first registered, or why it cannot be given."""
    exploration: "SerializeAsAny[Result] | None" = None
    """What the study's function `explore` gave."""

    def headline(self) -> str:
        """The verdict, in a sentence or a few."""
        return "This analysis states no verdict."

    def sections(self) -> Sequence[Section]:
        return ()

    def figures(self) -> Sequence[Figure]:
        return ()

    def announcement(self) -> str:
        """The headline, with all that must stand beside it."""
        text = ("Not registered before the data. " * self.derived) + self.headline()
        if isinstance(first := self.as_registered, Result):
            return f"After an amendment: {text}\nAs registered: {first.headline()}"
        return f"After an amendment: {text}\n{first}" if first else text

    def all_sections(self) -> list[Section]:
        """Its own sections, then those from before an amendment, then the exploration."""
        sections = [
            replace(each, registered=each.registered and not self.derived) for each in self.sections()
        ]
        if isinstance(first := self.as_registered, Result):
            sections = [replace(each, title=f"{each.title}, as amended") for each in sections]
            sections += [
                _renamed(each, "registered", f"{each.title}, as registered") for each in first.sections()
            ]
        if found := self.exploration:
            tables = [replace(table, exploratory=True) for each in found.sections() for table in each.tables]
            text = [found.headline(), *(line for each in found.sections() for line in each.text)]
            sections.append(
                _renamed(Section("", text, tables, registered=False), "exploratory", "Exploration")
            )
        return [replace(each, tables=[_marked(table) for table in each.tables]) for each in sections]

    def all_figures(self) -> list[Figure]:
        explored = self.exploration.figures() if self.exploration else ()
        return [
            _marked(each) for each in (*self.figures(), *(replace(f, exploratory=True) for f in explored))
        ]

    @property
    def frames(self) -> dict[str, pl.DataFrame]:
        return {table.name: table.frame for section in self.all_sections() for table in section.tables}

    def __str__(self) -> str:
        """Everything but the long tables, which are only named."""
        blocks = [wrapped(self.disclosure)] if self.disclosure else []
        if self.simulated and "SIMULATED" not in self.disclosure:
            blocks.insert(0, "SIMULATED: these numbers say nothing about any real model or platform.")
        if not self.sound:
            blocks.insert(0, alarm("UNSOUND: the audit found a violation. See `studyledger audit`."))
        blocks.append(wrapped(self.announcement()))
        for section in self.all_sections():
            blocks += _paragraphs(section)
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        from .display.markup import for_a_notebook

        return for_a_notebook(result=self)


Part = TypeVar("Part", Table, Figure)


def _paragraphs(section: Section) -> Iterator[str]:
    yield underlined(section.title + ("" if section.registered else " (NOT REGISTERED)"))
    yield from map(wrapped, section.text)
    for table in section.tables:
        if table.long:
            rows = counted(table.frame.height, "row")
            yield wrapped(f"{table.title}: the table `{table.name}`, {rows}, is not printed here.")
        else:
            yield wrapped(table.title) + "\n" + table_text(table.frame)


def _marked(part: Part) -> Part:
    return replace(part, title=f"{part.title} (exploratory)") if part.exploratory else part


def _renamed(section: Section, prefix: str, title: str) -> Section:
    """Its tables get names of their own, so that no saved file replaces another."""
    return replace(
        section, title=title, tables=[replace(t, name=f"{prefix}_{t.name}") for t in section.tables]
    )


class Summary(Result):
    """A verdict, tables and figures: all the result that a small study needs. `summary` makes one."""

    verdict: str
    tables: tuple[InstanceOf[Table], ...] = ()
    drawn: tuple[InstanceOf[Figure], ...] = Field(default=(), exclude=True)

    @field_serializer("tables")
    def _rows(self, tables: Sequence[Table]) -> dict[str, Any]:
        return {
            table.name: json.loads("".join(as_json(table.frame.columns, table.frame.fill_nan(None).rows())))
            for table in tables
        }

    def headline(self) -> str:
        return self.verdict

    def sections(self) -> Sequence[Section]:
        return [Section("Tables", tables=self.tables)] if self.tables else []

    def figures(self) -> Sequence[Figure]:
        from .display.drawing import mark

        for figure in self.drawn:
            mark(figure.drawing, self.simulated, self.sound)
        return self.drawn


def ran_to_its_end(db: DuckDBPyConnection) -> bool:
    """Whether the study finished, or its data were imported. Otherwise no registered test has a verdict."""
    finished = "FROM events WHERE type = 'study.finished'"
    query = f"SELECT EXISTS ({finished}) OR EXISTS (FROM registration WHERE source = 'import')"
    return db.execute(query).fetchall() == [(True,)]


def summary(db: DuckDBPyConnection, verdict: str, /, **parts: Any) -> Summary:
    """A result from a verdict and named parts: tables, each a query or a polars or pandas frame, and figures.

    The report shows a query beside its table, so prefer one to a frame. A figure is one of matplotlib's,
    which takes its title from its name, or a `Figure` or a list of them.
    """
    tables: list[Table] = []
    figures: list[Figure] = []
    for name, part in parts.items():
        several: Any = part if type(part) in (list, tuple) and part else [part]
        if all(isinstance(each, Figure) for each in several):
            figures += several
        elif hasattr(part, "savefig"):
            figures.append(Figure(name, heading(name), "", part))
        else:
            rows, sql = (frame(db, part), part) if isinstance(part, str) else (as_polars(db, part), "")
            tables.append(Table(name, heading(name), rows, sql, computed=not sql, long=rows.height > _LONG))
    return Summary(verdict=verdict, tables=tuple(tables), drawn=tuple(figures))
