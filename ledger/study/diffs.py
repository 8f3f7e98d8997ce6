"""What changed between two versions of a study's files."""

from difflib import unified_diff

from .files import Files

_LONGEST_FILE = 1 << 20
_MOST_LINES = 400


def file_changes(old: Files, new: Files) -> tuple[list[str], str]:
    """Each file that changed, in words, and a unified diff of those that are text."""
    names, lines = list[str](), list[str]()
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if before == after:
            continue
        names.append(name + (" (added)" if before is None else " (removed)" if after is None else ""))
        sides = before or b"", after or b""
        if any(b"\0" in side or len(side) > _LONGEST_FILE for side in sides):
            lines.append(
                f"{name} is not text, or is too long to compare: {len(sides[0]):,} bytes, then "
                f"{len(sides[1]):,}"
            )
        else:
            texts = [side.decode(errors="replace").split("\n") for side in sides]
            lines += unified_diff(texts[0], texts[1], f"a/{name}", f"b/{name}", n=2, lineterm="")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [
            f"… and {len(lines) - _MOST_LINES:,} more lines. See `studyledger unpack --as-registered`."
        ]
    return names, "\n".join(lines)
