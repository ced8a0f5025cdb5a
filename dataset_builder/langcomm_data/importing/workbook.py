"""Reads the visible worksheets of an .xlsx file as rows of cell values."""

import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langcomm_data import defaults
from langcomm_envs.errors import InputError, check_names

MISSING_FORMULA_RESULT = "#UNCALCULATED!"
"""The value of a formula that was saved without its result."""

_MAX_CELLS = 20 * defaults.MAX_ROWS


def read_worksheets(path: Path, sheet_name: str | None) -> dict[str, list[list[object]]]:
    """Returns the rows of the sheet `sheet_name`, or of each visible sheet."""
    results, formulas = _load_workbook(path, data_only=True), _load_workbook(path, data_only=False)
    sheets = {sheet.title: sheet for sheet in results.worksheets}
    if sheet_name is not None:
        check_names(f"sheet of {path}", [sheet_name], sheets)
    return {
        name: list(_iterate_rows(path, sheet, formulas[name]))
        for name, sheet in sheets.items()
        if name == sheet_name or (sheet_name is None and sheet.sheet_state == "visible")
    }


def _load_workbook(path: Path, data_only: bool) -> Any:
    from openpyxl import load_workbook

    try:
        # `openpyxl` warns about the styles and extensions that it drops.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if size <= defaults.MAX_TABLE_BYTES:
                return load_workbook(file, data_only=data_only)
    except Exception as error:  # A corrupt file raises errors of many unrelated types.
        raise InputError(f"{path} is not a valid .xlsx workbook: {error}") from error
    raise InputError(f"{path} exceeds the limit of {defaults.MAX_TABLE_BYTES >> 20:,} MiB.")


def _iterate_rows(path: Path, sheet: Any, formula_sheet: Any) -> Iterator[list[object]]:
    from openpyxl.utils.escape import unescape

    def get_value(row: int, column: int) -> object:
        cell = sheet.cell(row, column)
        # A formula whose result is an empty string has the type "str".
        is_unset = cell.value is None and cell.data_type == "n"
        if is_unset and formula_sheet.cell(row, column).data_type == "f":
            return MISSING_FORMULA_RESULT
        return unescape(cell.value) if isinstance(cell.value, str) else cell.value

    row_count, column_count = sheet.max_row, sheet.max_column
    if row_count * column_count > _MAX_CELLS:
        raise InputError(
            f"{path}: the range {sheet.dimensions} of the sheet {sheet.title!r} exceeds the limit "
            f"of {_MAX_CELLS:,} cells."
        )
    # Only the first row of a merged range stores its value, which applies to every row.
    source_rows = {
        (row, merged.min_col): merged.min_row
        for merged in sheet.merged_cells.ranges
        for row in range(merged.min_row, merged.max_row + 1)
    }
    for row in range(1, row_count + 1):
        yield [
            get_value(source_rows.get((row, column), row), column)
            for column in range(1, column_count + 1)
        ]
