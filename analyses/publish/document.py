"""A plain document, written as Markdown or as HTML. All that goes into it stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from ...schemas.wording import in_markdown, printable

_STYLE = """
html { color-scheme: light dark; }
body { max-width: 46em; margin: 2em auto; padding: 0 1em; font: 1rem/1.55 system-ui, sans-serif; }
body { overflow-wrap: anywhere; }
h2 { margin-top: 1.8em; font-size: 1.25em; }
h3 { font-size: 1em; }
p, li { white-space: pre-line; }
pre { padding: 0.8em; background: #8882; white-space: pre-wrap; font-size: 0.85em; }
table { border-collapse: collapse; width: 100%; }
th, td { padding: 0.3em 0.5em; border-bottom: 1px solid #8886; text-align: left; vertical-align: top; }
.marked { padding-left: 0.8em; border-left: 4px solid #d80; font-weight: 600; }
"""


class Document:
    def __init__(self, title: str) -> None:
        self._title = printable(title)
        self._markdown: list[str] = []
        self._html: list[str] = []
        self.heading(title, level=1)

    def heading(self, text: str, level: int = 2) -> None:
        self._add(f"{'#' * level} {in_markdown(text)}", f"<h{level}>{_html(text)}</h{level}>")

    def text(self, *paragraphs: str | None) -> None:
        for paragraph in filter(None, paragraphs):
            self._add(_markdown(paragraph), f"<p>{_html(paragraph)}</p>")

    def marked(self, text: str) -> None:
        """A sentence that no reader should miss."""
        self._add(f"> **{in_markdown(text)}**", f'<p class="marked">{_html(text)}</p>')

    def bullets(self, items: Iterable[str]) -> None:
        if items := list(items):
            self._add(
                "\n".join("- " + _markdown(item).replace("\n", "\n  ") for item in items),
                f"<ul>{''.join(f'<li>{_html(item)}</li>' for item in items)}</ul>",
            )

    def verbatim(self, text: str, language: str = "text") -> None:
        shown = "\t".join(printable(part, keep_newlines=True) for part in text.removesuffix("\n").split("\t"))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", shown))])
        self._add(f"{fence}{language}\n{shown}\n{fence}", f"<pre>\n{escape(shown, quote=False)}</pre>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        if not (cells := [[str(cell) for cell in row] for row in rows]):
            return
        lines = [f"| {' | '.join(map(in_markdown, row))} |" for row in [header, *cells]]
        lines.insert(1, "|---" * len(header) + "|")
        head = "".join(f"<th>{_html(cell)}</th>" for cell in header)
        body = "".join(f"<tr>{''.join(f'<td>{_html(cell)}</td>' for cell in row)}</tr>\n" for row in cells)
        self._add("\n".join(lines), f"<table>\n<tr>{head}</tr>\n{body}</table>")

    def as_markdown(self) -> str:
        return "\n\n".join(self._markdown) + "\n"

    def as_html(self) -> str:
        head = (
            '<meta charset="utf-8">\n<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
            "style-src 'unsafe-inline'\">\n"
            f"<title>{escape(self._title)}</title>\n<style>{_STYLE}</style>"
        )
        body = "\n".join(self._html)
        return (
            f'<!doctype html>\n<html lang="en">\n<head>\n{head}\n</head>\n<body>\n{body}\n</body>\n</html>\n'
        )

    def _add(self, markdown: str, html: str) -> None:
        self._markdown.append(markdown)
        self._html.append(html)


def _markdown(text: str) -> str:
    """A line that starts as a list or an underline does would otherwise become one."""
    lines = (in_markdown(line.strip()) for line in text.strip().split("\n"))
    return "\n".join(re.sub(r"^(\d*)([-+=]|(?<=\d)[.)](?= |$))", r"\1\\\2", line) for line in lines)


def _html(text: str) -> str:
    return escape(printable(text.strip(), keep_newlines=True), quote=False)
