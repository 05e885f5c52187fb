"""Excel and OpenDocument workbooks."""

import re
import zipfile
from dataclasses import replace
from datetime import timedelta
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from app.errors import InvalidInput, did_you_mean, quoted
from app.tables.formats.grid import raw_of_grid
from app.tables.limits import check_sheet
from app.tables.raw import Raw
from app.tables.request import Request, Source, opened

_COVER_ROWS = 8  # a sheet this short may only introduce the next
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def read_spreadsheet(source: Source, request: Request, merges: bool = True) -> Raw:
    """`merges` says whether calamine can list this format's merged cells."""
    _check_stated_sizes(source)
    with opened(source) as file, CalamineWorkbook.from_filelike(file) as workbook:
        name, rows, others = _chosen_sheet(workbook, request.options.sheet, merges)
    above = request.options.skip or 0
    used = [(at, row) for at, row in enumerate(rows) if at >= above and row.count("") < len(row)]
    grid = [[_cell(cell) for cell in row] for _, row in used]
    raw = raw_of_grid(grid, [at + 1 for at, _ in used], request)
    if others:
        raw.notes.append(f'Read the sheet "{name}". The option `sheet` picks {quoted(others)}.')
    return replace(raw, detected=raw.detected | {"sheet": name})


def _check_stated_sizes(source: Source) -> None:
    """A sheet is loaded as a full rectangle, however few of its cells are filled."""
    with opened(source) as file:
        if not zipfile.is_zipfile(file):
            return
        archive = zipfile.ZipFile(file)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and (
                last := _LAST_CELL.search(archive.open(name).read(4096))
            ):
                width = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(last[1])))
                check_sheet(int(last[2]), width)


def _chosen_sheet(
    workbook: CalamineWorkbook, wanted: str | None, merges: bool
) -> tuple[str, list[list[Any]], list[str]]:
    """The named sheet, or else the first that holds a table; its rows; and the other sheets."""
    names = workbook.sheet_names
    if wanted is not None:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        name = wanted if wanted in names else numbered.get(wanted)
        if name is None:
            raise InvalidInput(f'There is no sheet "{wanted}". {did_you_mean(wanted, names)}')
        visible = [name]
    else:
        shown = (
            each for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible
        )
        visible = [each.name for each in shown] or names
    sheets = []
    for name in visible:
        sheets.append(workbook.get_sheet_by_name(name, load_merged_cells=merges))
        if sheets[-1].height > _COVER_ROWS and sheets[-1].width > 1:
            break
    sheet = max(sheets, key=lambda each: (each.width > 1, each.height * each.width))
    others = [name for name in visible if name != sheet.name]
    return sheet.name, _rows(sheet, merges), others


def _rows(sheet: CalamineSheet, merges: bool) -> list[list[Any]]:
    """A cell that is merged down its column holds for each of those rows."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in (merges and sheet.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _cell(cell: Any) -> Any:
    if cell == "":
        return None
    return cell.total_seconds() if isinstance(cell, timedelta) else cell
