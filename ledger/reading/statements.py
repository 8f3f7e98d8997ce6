"""Where a reply states its answer, and which statement stands when it changes its mind."""

import json
import re
from typing import Any, cast

from .reasoning import without_reasoning

_NAMES = r"(?:answer|rating|score|choice|decision|verdict|response)"
_QUALIFIER = r"(?:(?:my|your|the|final|short|correct|corrected|revised|overall)[ _]){0,3}+"
_LABEL = re.compile(
    rf"""(?: ["']{_QUALIFIER}{_NAMES}["']\s*+:
         | (?:^|(?<=[.!?,:]\ )|(?<=\{{))[ \t#>*_\[-]{{0,9}}+{_QUALIFIER}{_NAMES}
           (?:\ ?\([^()\n]{{1,30}}+\))?[*_\ \]]{{0,5}}+[:=：] ) \**+\s*+""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_ELEMENT = re.compile(r"<(?P<name>[a-z_]{2,30}+)>(?P<value>[^<>]{1,2000}+)</(?P=name)>", re.IGNORECASE)
_BRACED = r"(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}+\}){0,200}+\}){0,500}+"
_BOXED = re.compile(
    rf"(?:\${{1,2}}|\\[(\[])?\s?\\{{1,2}}boxed\{{(?P<value>{_BRACED})\}}(?:\s?(?:\${{1,2}}|\\[)\]]))?"
)
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]{0,500}+)\}")
_ANSWER_IS = re.compile(rf"\b{_NAMES} (?:is|should be)\b", re.IGNORECASE)
_JSON_STRING = r'"(?:[^"\\\n]|\\.){0,5000}+"'
_IS_WRONG = r"(?:that|this|it)(?:['’]s|\ is|\ was)\ (?:wrong|incorrect|not\ (?:right|correct)|a\ mistake)"
_TURN = re.compile(
    rf"""(?P<field> :\s{{0,9}}+{_JSON_STRING} (?=\s{{0,9}}+[,}}]) )
      | (?P<final> \b(?:final|corrected|revised)\ {_NAMES} (?=[*_\ \]]{{0,5}}+[:=：]
                   | \ is\b(?!\ (?:based|because|due|supported|unchanged|the\ same)\b)) )
      | (?:^|(?<=[.!?…}}—]\ )|(?<=[}}—])) [*_(\ ]{{0,4}}+ (?:(?:oh|hmm+|but|sorry|oops)[,.!]?\ )?
        (?: (?P<retraction>
              (?:no|wait|actually|sorry|oops)[,.!\ —-]{{1,3}}+{_IS_WRONG}
            | (?:wait|actually)[,.!\ —-]{{1,3}}+(?:no\b(?!\ \w)|it(?:['’]s|\ is)\b|make\ (?:that|it)\b)
            | no[,.!\ —-]{{1,3}}+wait\b | correction(?=\**:)
            | (?:(?:no|wait|actually|hold\ on)[,.!\ —-]{{1,3}}+)?+
              (?: (?:scratch|make)\ that | on\ second\ thoughts? | my\ (?:mistake|bad)
                | I\ (?:was\ wrong|made\ (?:a\ mistake|an\ error)|take\ (?:that|it)\ back|meant|misspoke
                       |(?:retract|withdraw)\ (?:that|it|my\ answer)|(?:have\ )?changed\ my\ mind) )\b )
          | (?P<doubt> (?:wait|actually|hold\ on|oops|hmm*|no(?=[,.!])|sorry
              | (?:up)?on\ (?:further\ )?(?:reflection|thought|review)
              | (?:let\ me|I\ (?:need\ to|must|should))\ (?:re|correct|check|double)\w*+)\b
            | {_IS_WRONG} ) ) [*,.:;!)\ —]{{0,9}}+""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_REPLACEMENT = re.compile(
    r"(?:no[,.!] )?(?:(?:it(?:['’]s| is)|(?:it|that) should be) )?+"
    r"(?P<value>\**+(?-i:(?!I\b)[A-Z\d])[^\s?]{0,40}+(?: (?-i:[A-Z\d])[^\s?]{0,40}+){0,3}+)\Z",
    re.IGNORECASE,
)
"""A name or a number that ends the reply, as after the doubt in "Sorry, Paris." """
_OBJECT = re.compile(r'\{\s*+"')


def final_part(text: str) -> str:
    """The part of a reply that stands: no reasoning, and nothing that it went on to retract or replace."""
    return split_at_last_word(text)[1]


def split_at_last_word(text: str) -> tuple[str, str]:
    """A reply without its reasoning, as what was superseded and what stands.

    A retraction ("No, that is wrong") or a "Final answer:" supersedes all before it. A mere doubt ("Wait")
    does so only if another answer follows it. Answers in tags and boxes are rewritten with labels.
    """
    text = _with_labels(without_reasoning(text))
    last_statement = max((m.start() for p in (_LABEL, _ANSWER_IS) for m in p.finditer(text)), default=-1)
    cut = 0
    for turn in _TURN.finditer(text):
        if turn["final"]:
            cut = turn.start()
        elif turn.start() and (turn["retraction"] or (turn["doubt"] and turn.end() - 9 <= last_statement)):
            cut = turn.end()
        elif turn.start() and turn["doubt"] and (replacement := _REPLACEMENT.match(text, turn.end())):
            cut = replacement.start("value")
    return text[:cut], text[cut:].strip()


def _with_labels(text: str) -> str:
    label = "Final answer" if len(set(_BOXED.findall(text))) == 1 else "Answer"

    def boxed(box: re.Match[str]) -> str:
        value = _LATEX_TEXT.sub(r"\1", box["value"])
        before = box.string[max(0, box.start() - 40) : box.start()]
        is_labelled = before.rstrip("* \n").endswith((":", '"'))
        space = " " if box[0][0].isspace() else ""
        return space + value if is_labelled else f"\n{label}: {value}\n"

    text = _BOXED.sub(boxed, text)
    return _ELEMENT.sub(_element_with_label, text)


def _element_with_label(element: re.Match[str]) -> str:
    name, value = element["name"].replace("_", " "), element["value"].strip()
    if name.lower() in ("b", "strong"):
        return f"**{value}**"
    if element.string[max(0, element.start() - 1) : element.start()] == '"':
        return element[0]
    is_labelled = re.fullmatch(rf"{_QUALIFIER}(?:{_NAMES}|confidence)", name, re.IGNORECASE)
    return f"\n{name}: {value}\n" if is_labelled and not _LABEL.search(value) else f"\n{value}\n"


def stated_values(text: str) -> list[str]:
    """What follows each label such as `Rating:` or `"answer":`, to the end of its line or JSON value."""
    values: list[str] = []
    for label in _LABEL.finditer(text):
        line = text[label.end() : label.end() + 500].partition("\n")[0]
        if label[0].startswith(("'", '"')):
            value = re.match(rf"""{_JSON_STRING}|'[^']*+'|\[.*+|(?:[^,}}]|,(?=\d))*+""", line)
            line = value[0] if value else line
        values.append(line.strip())
    return values


def read_json(text: str) -> dict[str, Any] | None:
    """The JSON object of a reply, bare, in a fence or among prose. None if it gives two that differ."""
    text = final_part(text)
    decoder = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
    found: list[dict[str, Any]] = []
    position = 0
    while start := _OBJECT.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            return None
        found.append(cast(dict[str, Any], value))
    return found[0] if found and all(value == found[0] for value in found) else None
