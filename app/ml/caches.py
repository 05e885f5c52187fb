"""Working within the processor's cache, and freeing what a fit kept in its blocks' caches."""

from collections.abc import Hashable, Iterator

from app.ml.data import Block, Data

_CHUNK_CELLS = 2**15
_FEWEST_CHUNK_ROWS = 256


def cache_sized(block: Block, width: int, cells: int = _CHUNK_CELLS) -> Iterator[Block]:
    """Chunks of about so many cells, if each row takes `width` of them."""
    return block.chunks(max(cells // width, _FEWEST_CHUNK_ROWS))


def forget(data: Data, key: Hashable) -> None:
    list(data.map(_forget, key))


def _forget(block: Block, key: Hashable) -> None:
    block.cache.pop(key, None)
