"""Text to words: case folded, addresses and numbers normalised, stems by Porter's algorithm.

Scripts that are written without spaces give their characters and pairs of characters instead.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

import Stemmer

_CACHED_PIECES = 2**17
_LONGEST_WORD = 40
_LONG_NUMBER_DIGITS = 5  # phone numbers and codes, rather than quantities

_TAG = re.compile(r"</?[a-z][a-z0-9]{0,9}(?:\s[^<>]{0,500})?/?>")
_ADDRESS = re.compile(
    r"(?P<url>(?:https?://|www\.)[!-~]+)"
    r"|(?P<email>(?<![a-z0-9.+_-])[a-z0-9.+_-]+@[a-z0-9-]+\.[a-z0-9.-]+)"
)
_UNSPACED_SCRIPTS = (
    "CJK",
    "IDEOGRAPHIC",
    "HIRAGANA",
    "KATAKANA",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
)
# Matches the roles of a text's characters, since `\w` would cut words at their combining marks.
_RUN = re.compile(r"a[am]*(?:'a[am]*)*|d+(?:\.d+)*|[$s]|u[um]*")
_STEMMER = Stemmer.Stemmer("porter", 0)


def tokens(text: str) -> list[str]:
    folded = (text if text.isascii() else unicodedata.normalize("NFKC", text)).casefold()
    pieces = (_TAG.sub(_links_in_tag, folded) if "<" in folded else folded).split()
    short = len(folded) <= _LONGEST_WORD or max(map(len, pieces), default=0) <= _LONGEST_WORD
    return list(chain.from_iterable(map(_cached_tokens if short else _any_tokens, pieces)))


def with_pairs(words: list[str]) -> list[str]:
    return words + list(map(" ".join, pairwise(words)))


def substrings(text: str, longest: int) -> list[str]:
    return [
        text[start : start + length]
        for length in range(1, longest + 1)
        for start in range(len(text) - length + 1)
    ]


def _links_in_tag(tag: re.Match[str]) -> str:
    return " ".join(["", *(link[0] for link in _ADDRESS.finditer(tag[0])), ""])


def _any_tokens(piece: str) -> tuple[str, ...]:
    """Long pieces seldom return, and would let the cache grow without bound."""
    return (_cached_tokens if len(piece) <= _LONGEST_WORD else _piece_tokens)(piece)


def _piece_tokens(piece: str) -> tuple[str, ...]:
    found: list[str] = []
    position = 0
    for address in _ADDRESS.finditer(piece):
        found += [*_words(piece[position : address.start()]), f"<{address.lastgroup}>"]
        position = address.end()
    return (*found, *_words(piece[position:]))


_cached_tokens = lru_cache(_CACHED_PIECES)(_piece_tokens)


def _words(piece: str) -> list[str]:
    words: list[str] = []
    for run in _RUN.finditer("".join(map(_role, piece))):
        word = piece[run.start() : run.end()]
        match run[0][0]:
            case "a":
                word = word[:_LONGEST_WORD].replace("’", "'").removesuffix("'s").replace("'", "")
                words.append(_STEMMER.stemWord(word) or word)
            case "d":
                long = "d" * _LONG_NUMBER_DIGITS in run[0]
                words.append("<long number>" if long else "<number>")
            case "$":
                words.append("<currency>")
            case _:
                words += [*word, *map("".join, pairwise(word))]
    return words


@lru_cache(2**14)
def _role(character: str) -> str:
    """a: letter, u: letter of an unspaced script, m: mark, d: digit, $: currency, s: symbol."""
    if character in "'’":
        return "'"
    if character in ".,":
        return "."
    category = unicodedata.category(character)
    if category[0] == "L":
        return "u" if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else "a"
    return {"M": "m", "N": "d"}.get(category[0]) or {"Sc": "$", "So": "s"}.get(category, " ")
