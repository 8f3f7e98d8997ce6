"""Pass over the reasoning that a model writes into its reply, whatever tag it uses."""

import re

_TAG = re.compile(
    r"""(?: [<◁]\|?(?P<slash>/?)(?P<name>[a-z][\w:.-]{0,40}+)(?:\ [\w-]{1,20}+="[^"<>\n]{0,80}+")*+\|?[>▷]
        | \[(?P<square_slash>/?)(?P<square_name>[a-z_]{4,20}+)\] )""",
    re.IGNORECASE | re.VERBOSE,
)
_BOUNDARY = re.compile(r"(?:(?P<end>end)|begin|start)_(?:of_)?")
_REASONING = re.compile(r"think|thought|reason|scratch|analysis|reflect|monologue|draft|deliberat|^cot$")
_ANSWERING = re.compile(
    r"answer|final|response|output|result|solution|reply|json|box|confidence|rating|score"
)
_MARKUP = frozenset(["b", "i", "u", "p", "br", "em", "strong", "code", "pre", "div", "span", "html", "body"])
_A_VALUE = re.compile(r"\s*+(?:[^\s:{}<>]++\s*+){1,3}+")
_FENCED = re.compile(r"^```(?:think\w*+|thoughts?|reasoning)\s.*?(?:^```|\Z)", re.M | re.S | re.I)
_CHANNEL = re.compile(r"<\|channel\|>\s*+(?P<name>\w++)(?:.{0,80}?<\|message\|>)?")
_END_OF_MESSAGE = re.compile(r"<\|(?:end|return|call)\|>")


def without_reasoning(text: str) -> str:
    """The reply without its reasoning. It is empty if the reply ends before the reasoning does.

    A tag with a name such as `thinking` or `scratchpad` always holds reasoning. So does any other tag that
    opens a line, unless it is named as an answer or holds a bare value, as in `<city>Paris</city>`.
    """
    text = _FENCED.sub("", _final_channel(text))
    tags = [_parse(tag) for tag in _TAG.finditer(text)]
    last_closing = {name: tag.start() for tag, name, closes in tags if closes}
    kept: list[str] = []
    position = 0
    inside: str | None = None
    for tag, name, closes in tags:
        if inside:
            if closes and name == inside:
                inside, position = None, tag.end()
        elif closes and _REASONING.search(name):
            # A server's chat template may have written the opening tag itself.
            kept, position = [], tag.end()
        elif not closes and _opens_reasoning(tag, name, position, last_closing.get(name, 0) > tag.start()):
            kept.append(text[position : tag.start()] + "\n")
            inside = name
        elif "|" in tag[0]:
            kept.append(text[position : tag.start()])
            position = tag.end()
    return "".join([*kept, "" if inside else text[position:]]).strip()


def _final_channel(text: str) -> str:
    """Some open models write their reasoning and their answer as messages on named channels."""
    text = text.replace("<|channel>thought", "<think>").replace("<channel|>", "</think>")
    if text.startswith("Thinking...\n"):
        return text.partition("...done thinking.")[2]
    if text.startswith("analysis") and "assistantfinal" in text:
        return text.rpartition("assistantfinal")[2]
    if not (channels := list(_CHANNEL.finditer(text))):
        return text
    finals = [channel for channel in channels if channel["name"] == "final"]
    return _END_OF_MESSAGE.split(text[finals[-1].end() :], maxsplit=1)[0] if finals else ""


def _parse(tag: re.Match[str]) -> tuple[re.Match[str], str, bool]:
    """The tag, its name, and whether it closes. `<|end_of_thought|>` closes the name `thought`."""
    name = (tag["name"] or tag["square_name"]).lower()
    if boundary := _BOUNDARY.match(name):
        return tag, name[boundary.end() :], bool(boundary["end"])
    return tag, name, bool(tag["slash"] or tag["square_slash"])


def _opens_reasoning(tag: re.Match[str], name: str, position: int, is_closed: bool) -> bool:
    """`position` is where the last piece of reasoning ended."""
    text = tag.string
    before = text[max(position, tag.start() - 20) : tag.start()]
    opens_line = not before.rpartition("\n")[2].strip()
    if _REASONING.search(name):
        return is_closed or opens_line or (bool(tag["name"]) and not before.endswith('"'))
    if not opens_line or name in _MARKUP or _ANSWERING.search(name):
        return False
    if not is_closed:
        return bool(tag["name"]) and "|" not in tag[0] and not before.strip()
    value = _A_VALUE.match(text, tag.end(), tag.end() + 200)
    return not (value and text.startswith("</", value.end()))
