"""Freeing what a fit kept in its blocks' caches."""

from collections.abc import Hashable

from app.ml.data import Block, Data


def forget(data: Data, key: Hashable) -> None:
    list(data.map(_forget, key))


def _forget(block: Block, key: Hashable) -> None:
    block.cache.pop(key, None)
