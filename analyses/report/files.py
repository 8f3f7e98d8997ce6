"""Figures and tables as files for a paper: in a folder, or as links inside the page."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

from ...ledger.log.outputs import spare_ledgers
from ...replay.frames import write_table
from ..auditor.findings import Audit
from ..display.drawing import render
from ..results import Figure, Table, file_stem

_FORMATS = {"CSV": "text/csv", "Parquet": "application/vnd.apache.parquet"}
_EMBEDDED_BYTES = 700_000


class Files:
    def __init__(
        self, ledger: Path, audit: Audit, figures: Sequence[Figure], tables: Sequence[Table]
    ) -> None:
        self._figures, self._tables = figures, tables
        self._names: dict[int, str] = {}
        for parts in (figures, tables):
            taken = set[str]()
            for part in parts:
                name = file_stem(ledger, part, simulated=audit.simulated, sound=audit.ok)
                while name.casefold() in taken:
                    name += "_"
                taken.add(name.casefold())
                self._names[id(part)] = name
        self._links = self._embed()

    def name(self, part: Figure | Table) -> str:
        return self._names[id(part)]

    def links(self, table: Table) -> dict[str, str]:
        """A data address for each format that the page has room for."""
        return self._links[id(table)]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for figure in self._figures:
            for format in ("svg", "pdf"):
                spare_ledgers(file := folder / f"{self.name(figure)}.{format}")
                file.write_bytes(render(figure.drawing, format))
        for table in self._tables:
            for format in map(str.lower, _FORMATS):
                write_table(table.frame, folder / f"{self.name(table)}.{format}", format)

    def _embed(self) -> dict[int, dict[str, str]]:
        links: dict[int, dict[str, str]] = {}
        room = _EMBEDDED_BYTES
        for table in sorted(self._tables, key=lambda table: table.frame.estimated_size()):
            links[id(table)] = {}
            for format, media_type in _FORMATS.items():
                file = io.BytesIO()
                write_table(table.frame, file, format.lower())
                if file.tell() <= room:
                    room -= file.tell()
                    content = base64.b64encode(file.getvalue()).decode()
                    links[id(table)][format] = f"data:{media_type};base64,{content}"
        return links
