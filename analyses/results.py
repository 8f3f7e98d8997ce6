"""What an analysis returns. `analyse`, the report and a notebook all show a result from its sections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl
from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Drawing


@dataclass(frozen=True)
class Table:
    name: str
    """Short and unique within a result: it names the frame and the saved file."""
    title: str
    frame: pl.DataFrame
    sql: str
    """The query that gives the table or, if `computed`, the rows that it was computed from."""
    computed: bool = False
    long: bool = False
    """Too long for a terminal: `analyse` writes it to a file."""


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    """Paragraphs of plain text."""
    tables: Sequence[Table] = ()
    registered: bool = True
    """False marks the section as not registered wherever it shows."""


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    drawing: "Drawing"


class Value(BaseModel):
    """A typed part of a result. Its fields are its JSON."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, use_attribute_docstrings=True)


class Result(Value):
    """The base of every study's result. `analyse` fills in these fields from the audit."""

    simulated: bool = False
    sound: bool = True
    """False if the audit found a violation."""
    head: str = ""
    disclosure: str = ""
    """The first lines of the audit's disclosure."""

    def headline(self) -> str:
        """The verdict, in a sentence or a few."""
        raise NotImplementedError

    def sections(self) -> Sequence[Section]:
        raise NotImplementedError

    def figures(self) -> Sequence[Figure]:
        return ()

    @property
    def frames(self) -> dict[str, pl.DataFrame]:
        return {table.name: table.frame for section in self.sections() for table in section.tables}
