"""Finding pieces of many texts in other texts, whatever their case, spacing and punctuation."""

import re
from collections.abc import Iterable, Iterator

WORDS = 8
"""The length of a passage. Any quotation of twice as many words holds one."""

_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff"  # Thai, Lao, kana and Chinese characters: each counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def passages(text: str) -> Iterator[str]:
    """Each line of a text in runs of eight words, or whole if it is shorter. A mere number is no passage."""
    for line in text.splitlines():
        found = words(line)
        for start in range(0, len(found), WORDS):
            passage = " ".join(found[max(0, min(start, len(found) - WORDS)) : start + WORDS])
            if len(passage) > (5 if passage.replace(" ", "").isdigit() else 2):
                yield passage


def is_distinctive(passage: str) -> bool:
    """Whether a passage is unlikely to turn up by chance, as a short word does."""
    return len(passage) >= (7 if " " in passage else 9)


class Finder:
    """Looks for a set of passages, in time that does not grow with their number."""

    def __init__(self, wanted: Iterable[str]) -> None:
        self._wanted = set(wanted)
        self._lengths: dict[str, set[int]] = {}
        for passage in self._wanted:
            self._lengths.setdefault(passage.partition(" ")[0], set()).add(passage.count(" ") + 1)

    def found_in(self, texts: Iterable[str]) -> set[str]:
        return self.found_in_words(map(words, texts))

    def found_in_words(self, texts: Iterable[list[str]]) -> set[str]:
        found: set[str] = set()
        for each in texts if self._wanted else ():
            for start, word in enumerate(each):
                for length in self._lengths.get(word, ()):
                    if (passage := " ".join(each[start : start + length])) in self._wanted:
                        found.add(passage)
        return found
