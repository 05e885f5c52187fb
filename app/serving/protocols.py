"""What the two outside protocols share."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from fastapi.concurrency import run_in_threadpool

from app.errors import InvalidInput
from app.tables.rows import Titled
from app.web.rows import MOST_INLINE_BYTES

Result = TypeVar("Result")


class UnevenColumns(InvalidInput):
    code = "uneven_columns"


async def sized(content: bytes, work: Callable[[], Result]) -> Result:
    """Do work that grows with this body: on the event loop only if it is small."""
    return work() if len(content) <= MOST_INLINE_BYTES else await run_in_threadpool(work)


def rows_of_columns(columns: Mapping[str, list[Any]]) -> Titled:
    shortest, longest = (pick(columns, key=lambda name: len(columns[name])) for pick in (min, max))
    if len(columns[shortest]) != len(columns[longest]):
        raise UnevenColumns(
            f'"{longest[:60]}" has {len(columns[longest]):,} rows and "{shortest[:60]}" has '
            f"{len(columns[shortest]):,}. Send as many in each column."
        )
    return Titled(columns, list(zip(*columns.values(), strict=True)))


def status_of(problem: Mapping[str, Any]) -> int:
    """Both protocols answer bad input with 400."""
    status: int = problem["status"]
    return 400 if status == InvalidInput.status else status
