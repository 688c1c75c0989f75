"""Reading and writing spreadsheets."""

import datetime
import math
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import python_calamine as calamine

from epimend.core.errors import DataError, OptionError, listing, suggestion
from epimend.data.formats import ods
from epimend.data.formats.grid import Grid, to_frame
from epimend.data.formats.layout import ROWS_SEARCHED, find_header
from epimend.data.formats.reading import Reading

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_LARGEST_SHOWN_WHOLE = 10**15
# Excel has no earlier dates, and believes in 29 February 1900.
_FIRST_DATE = datetime.datetime(1900, 3, 1)


def load(reading: Reading) -> pd.DataFrame:
    try:
        # Given the open file, calamine goes by its contents rather than by its extension.
        with reading.path.open("rb") as file, calamine.load_workbook(file) as book:
            sheet, merges = _with_merges(book, _chosen_sheet(book, reading), reading.path)
            rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except calamine.CalamineError as error:
        raise reading.error(f"{error}. Save it again as .xlsx, without a password.") from error
    texts = [[_as_text(cell) for cell in row] for row in rows]
    at = find_header(texts[: max(ROWS_SEARCHED, reading.header_row or 0)], reading)
    # A cell merged down several rows shows its value in all of them but stores it in the first.
    for (top, left), (bottom, right) in merges:
        if left == right and (top > at or bottom <= at) and left < len(rows[0]):
            for row in range(top + 1, min(bottom + 1, len(rows))):
                rows[row][left], texts[row][left] = rows[top][left], texts[top][left]
    positions = range(len(texts[at]))
    columns = [pa.array([row[k] for row in texts[at + 1 :]], pa.string()) for k in positions]
    is_number = [
        pa.array([isinstance(row[k], float | int) for row in rows[at + 1 :]], pa.bool_())
        for k in positions
    ]
    return to_frame(Grid(texts[at], columns, is_stored_number=is_number), reading)


def _with_merges(
    book: calamine.CalamineWorkbook, name: str, path: Path
) -> tuple[calamine.CalamineSheet, list[ods.Merge]]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        return sheet, list(ods.merged_cells(path, name))
    return sheet, sheet.merged_cell_ranges


def _chosen_sheet(book: calamine.CalamineWorkbook, reading: Reading) -> str:
    names, wanted = book.sheet_names, reading.sheet
    if isinstance(wanted, int) and 0 <= wanted < len(names):
        return names[wanted]
    if wanted is not None:
        if str(wanted) not in names:
            raise OptionError(
                f"{str(reading.path)!r} has no sheet {wanted!r}. {suggestion(wanted, names)}"
            )
        return str(wanted)
    if len(names) == 1:
        return names[0]
    sheets = [
        book.get_sheet_by_name(about.name, load_merged_cells=False)
        for about in book.sheets_metadata
        if about.typ == calamine.SheetTypeEnum.WorkSheet
        and about.visible == calamine.SheetVisibleEnum.Visible
    ]
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    tables = tables or [sheet for sheet in sheets if sheet.height > 1]
    if len(tables) > 1:
        raise reading.error(
            f"the sheets {listing(sheet.name for sheet in tables)} each hold a table. "
            f"Choose one, such as sheet={tables[0].name!r}."
        )
    return tables[0].name if tables else names[0]


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)


class _Exact(float):
    """XlsxWriter formats numbers to 16 digits; a float can need 17."""

    def __format__(self, spec: str) -> str:
        return repr(float(self))


def save(frame: pd.DataFrame, path: Path) -> None:
    import xlsxwriter

    if len(frame) >= _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise DataError("The table is too large for an Excel sheet. Write .csv or .parquet.")
    # Opening the file here turns a bad folder into the OSError that callers expect.
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        day, moment = (
            book.add_format({"num_format": code}) for code in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
        )
        for column, (name, values) in enumerate(frame.items()):
            sheet.write_string(0, column, name)
            sheet.set_column(column, column, min(max(len(name) + 2, 12), 40))
            cells = zip(values.tolist(), values.notna().tolist(), strict=True)
            for row, (value, is_present) in enumerate(cells, start=1):
                if not is_present:
                    continue
                if isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif _fits_number_cell(value):
                    sheet.write_number(row, column, _Exact(value))
                elif _fits_date_cell(value):
                    is_day = value.time() == datetime.time()
                    sheet.write_datetime(row, column, value, day if is_day else moment)
                elif len(str(value)) <= _MOST_CHARACTERS:
                    sheet.write_string(row, column, str(value))
                else:
                    raise DataError(f"Column {name!r} has text too long for Excel. Write .csv.")
        for row in frame.isna().all(axis=1).to_numpy().nonzero()[0]:
            sheet.write_string(int(row) + 1, 0, "NA")
        sheet.freeze_panes(1, 0)


def _fits_number_cell(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < _LARGEST_SHOWN_WHOLE
    return isinstance(value, float) and math.isfinite(value)


def _fits_date_cell(value: object) -> bool:
    if not isinstance(value, datetime.datetime) or value.tzinfo:
        return False
    return value >= _FIRST_DATE and not value.microsecond
