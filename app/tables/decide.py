"""The columns of an upload, from its survey and from what the user said of them."""

from dataclasses import replace

from app.errors import InvalidInput, TooLarge, did_you_mean
from app.tables import limits
from app.tables.infer import infer
from app.tables.raw import Cells, Raw, name_key
from app.tables.survey import Survey
from app.tables.table import Column, ColumnType, Schema


def decide(
    survey: Survey,
    digest: Raw,
    positions: list[int],
    types: dict[str, ColumnType],
    like: Schema | None,
) -> tuple[Raw, list[Column]]:
    """`digest` has the survey's columns at `positions`, named. It gains the notes on them."""
    names = digest.names or []
    if not names:
        raise InvalidInput("The table has no columns. Send at least one.")
    for name in types.keys() - set(names):
        raise InvalidInput(
            f'`types` names "{name}", which is no column. {did_you_mean(name, names)}'
        )
    earlier = {name_key(column.name): column for column in like.columns} if like else {}

    def judged(name: str, cells: Cells) -> tuple[Column, list[str]]:
        own = replace(digest, notes=[])
        return _inferred(own, name, cells, types.get(name), earlier.get(name_key(name))), own.notes

    cells = list(digest.columns)
    found = list(map(judged, names, cells))
    # A category needs every one of its values, and a survey keeps only so many.
    lacking = {
        positions[at]: at
        for at, (column, _) in enumerate(found)
        if column.type == "category" and not survey.is_complete(cells[at])
    }
    most = {position: limits.most_levels(names[at] in types) for position, at in lacking.items()}
    for position, tally in survey.tallies(most).items():
        at = lacking[position]
        if tally.is_complete:
            cells[at], found[at] = tally, judged(names[at], tally)
        else:
            found[at] = _as_text(names[at], names[at] in types, found[at][1])
    notes = digest.notes + [note for _, own in found for note in own]
    return replace(digest, columns=cells, notes=notes), [column for column, _ in found]


def _as_text(name: str, is_wanted: bool, notes: list[str]) -> tuple[Column, list[str]]:
    found = f'Column "{name}" has more than {limits.most_levels(is_wanted):,} different values'
    if is_wanted:
        raise TooLarge(f"{found}, all that memory allows here. Keep it with types={name}:text.")
    note = (
        f"{found}, so it was read as text. It can still serve as ids or groups. "
        f"To learn from it as a category, add types={name}:category."
    )
    return Column(name=name, type="text"), [*notes, note]


def _inferred(
    raw: Raw, name: str, cells: Cells, wanted: ColumnType | None, earlier: Column | None
) -> Column:
    """A few rows prove little: 1.10 may be a label, and 20240131 a date."""
    if earlier is None or wanted:
        return infer(name, cells, wanted, raw.origin, raw.notes)
    kept = earlier.type if earlier.type in ("category", "text", "datetime") else None
    origin = replace(raw.origin, missing=[*raw.origin.missing, *earlier.missing])
    conventions = earlier.model_dump(include={"decimal", "dates", "missing"})
    return infer(name, cells, kept, origin, raw.notes).model_copy(update=conventions)
