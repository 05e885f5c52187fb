"""Raw columns matched to a schema's columns, and read as those."""

from collections.abc import Collection, Iterable

from app.errors import InvalidInput, did_you_mean, quoted
from app.tables.combine import place
from app.tables.convert import convert
from app.tables.raw import Cells, Origin, name_key
from app.tables.table import Column, Label, Table


def matching_names(wanted: Iterable[str], given: Collection[str]) -> dict[str, str]:
    """The given name for each wanted one: the same, or else the same but for case and spacing."""
    matches = {name: name for name in wanted}
    if inexact := [name for name in matches if name not in given]:
        spare = {name_key(name): name for name in given if name not in matches}
        if absent := [name for name in inexact if name_key(name) not in spare]:
            raise _absent(absent, list(spare.values()))
        matches |= {name: spare[name_key(name)] for name in inexact}
    return matches


def _absent(absent: list[str], spare: list[str]) -> InvalidInput:
    detail = f"The rows lack the column{'s' * (len(absent) > 1)} {quoted(absent)}."
    for name in spare[:100]:
        if (hint := did_you_mean(name, absent[:100])).startswith("Did"):
            detail += f' They have "{name[:60]}". {hint}'
            break
    return InvalidInput(f"{detail} Send each column by name, with null where a value is missing.")


def fill(table: Table, column: Column, cells: Cells, origin: Origin) -> None:
    unseen: list[Label] = []
    place(table, column, convert(cells, column, origin, unseen))
    if unseen:
        table.unseen[column.name] = unseen
