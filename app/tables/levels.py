"""The levels of a category: which spellings are one, and in what order they stand."""

import re
from collections.abc import Iterable

from app.tables.table import Column, Label, label_key

_TOKEN = re.compile(r"[A-Za-z0-9_+/=-]+")
_CAMEL_CASE = re.compile(r"[a-z]*(?:[-_/]?[A-Z][a-z]+)+\d*")
_MANY_KEYS = 10
_KEYS_SAMPLED = 2000


def category(name: str, labels: Iterable[tuple[Label, int]]) -> Column:
    """From each label and its count. A level takes the spelling that is most used."""
    by_use = [label for label, _ in sorted(labels, key=lambda pair: -pair[1])]
    cased = _are_keys(by_use[:: len(by_use) // _KEYS_SAMPLED + 1])
    spellings = {label_key(label, cased): label for label in reversed(by_use)}
    for key in [key for key in spellings if key.endswith(".") and key[-2:-1].isalpha()]:
        if key[:-1] in spellings:
            del spellings[key]  # "Lima." is then read as "Lima"
    numbers = sorted(label for label in spellings.values() if not isinstance(label, str))
    words = [spellings[key] for key in sorted(spellings) if isinstance(spellings[key], str)]
    return Column(name=name, type="category", levels=[*numbers, *words], cased=cased)


def _are_keys(labels: list[Label]) -> bool:
    """Generated keys mix their case in ways that no typist does."""
    tokens = [label for label in labels if isinstance(label, str) and _TOKEN.fullmatch(label)]
    scrambled = sum(
        token not in (token.lower(), token.upper(), token.title(), token.capitalize())
        and not (token.isalpha() and len(token) > 4 and _CAMEL_CASE.fullmatch(token))
        for token in tokens
    )
    if scrambled >= _MANY_KEYS:
        return scrambled > 0.1 * len(labels)
    return scrambled > 0.4 * len(labels) and len(set(map(len, tokens))) == 1
