"""Reads CSV, JSON, JSON Lines and .xlsx files as records of string cells."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from langcomm_data import defaults
from langcomm_data.importing.columns import check_duplicate_columns, normalize_column_name
from langcomm_data.importing.workbook import read_worksheets
from langcomm_envs.errors import InputError

_DELIMITERS = ",;\t|"
_MAX_LINES_BEFORE_HEADER = 20
_ZIP_SIGNATURE = b"PK\x03\x04"


@dataclass(frozen=True)
class TableRecord:
    location: str
    """The file and the record's first line, or its array item or worksheet row."""
    cells: dict[str, str]
    """Keyed by `normalize_column_name`. A null is an empty string."""


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Converts a `ValueError` to an `InputError` that starts with `location`."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{location}: {error}") from None


def read_records(
    path: Path, encoding: str, used_columns: Collection[str], sheet: str | None = None
) -> list[TableRecord]:
    """Reads all records. Each of `used_columns` may occur at most once in a header or object."""
    try:
        if path.stat().st_size > defaults.MAX_TABLE_BYTES:
            raise InputError(f"{path} exceeds the limit of {defaults.MAX_TABLE_BYTES >> 20:,} MiB.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if content.startswith(_ZIP_SIGNATURE):
        iterator = _parse_workbook(path, sheet, used_columns)
    elif sheet is not None:
        raise InputError(f"--sheet requires an .xlsx workbook, and {path} is not one.")
    else:
        iterator = _parse_text(path, _decode_text(path, content, encoding), used_columns)
    records = list(islice(iterator, defaults.MAX_ROWS + 1))
    if not records:
        raise InputError(f"{path} has no rows.")
    if len(records) > defaults.MAX_ROWS:
        raise InputError(f"{path} exceeds the limit of {defaults.MAX_ROWS:,} rows.")
    return records


def _decode_text(path: Path, content: bytes, encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as CSV UTF-8 or .xlsx, or pass its "
            "--encoding, such as cp1252 or utf-16."
        ) from error


def _parse_text(path: Path, text: str, used_columns: Collection[str]) -> Iterator[TableRecord]:
    if re.match(r"\s*\[\s*[{\]]", text):
        for number, item in enumerate(_load_json(path, text, 1, "a JSON array of objects"), 1):
            yield _convert_json_object(f"{path}, item {number}", item, used_columns)
    elif re.match(r"\s*(?:\{|\Z)", text):
        # `splitlines` would also split at characters that JSON allows inside a string.
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                item = _load_json(path, line, number, "one JSON object")
                yield _convert_json_object(f"{path}, line {number}", item, used_columns)
    else:
        yield from _parse_csv(path, text, used_columns)


def _load_json(path: Path, text: str, first_line_number: int, expected: str) -> Sequence[object]:
    """Returns each object as a tuple of pairs, which keeps a duplicate name."""
    try:
        return json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        line_number = first_line_number + getattr(error, "lineno", 1) - 1
        raise InputError(f"{path}, line {line_number}: expected {expected}.") from None


def _convert_json_object(
    location: str, pairs: object, used_columns: Collection[str]
) -> TableRecord:
    with locate_errors(location):
        if not isinstance(pairs, tuple):
            raise ValueError("expected one JSON object.")
        columns = [normalize_column_name(name) for name, _ in pairs]
        check_duplicate_columns(columns, used_columns)
        cells = {}
        for column, (_, value) in zip(columns, pairs, strict=True):
            if isinstance(value, tuple) and column in used_columns:
                raise ValueError(f"{column} is a JSON object, expected a string or a number.")
            cells[column] = _format_cell(value)
        return TableRecord(location, cells)


def _format_cell(value: object) -> str:
    if isinstance(value, str):
        return value.encode().decode().strip()  # `encode` raises for a lone surrogate
    if value is None or value != value:
        return ""
    return json.dumps(value) if isinstance(value, bool | list) else str(value)


def _parse_workbook(
    path: Path, sheet: str | None, used_columns: Collection[str]
) -> Iterator[TableRecord]:
    tables = {}
    for name, rows in read_worksheets(path, sheet).items():
        for row_number, row in enumerate(rows[: _MAX_LINES_BEFORE_HEADER + 1], 1):
            with locate_errors(f"{path}, sheet {name!r}, row {row_number}"):
                header = _parse_header([_format_cell(value) for value in row], used_columns)
            if header:
                tables[name] = header, enumerate(rows[row_number:], row_number + 1)
                break
    if not tables:
        raise InputError(f"{path} has no sheet with an `action` column in its header.")
    if len(tables) > 1:
        names = ", ".join(map(repr, tables))
        raise InputError(f"{path} has a table in the sheets {names}. Select one with --sheet.")
    name, (header, numbered_rows) = tables.popitem()
    for row_number, row in numbered_rows:
        location = f"{path}, sheet {name!r}, row {row_number}"
        with locate_errors(location):
            cells = [_format_cell(value) for value in row[: len(header)]]
        if any(cells):
            yield TableRecord(location, dict(zip(header, cells, strict=True)))


def _parse_csv(path: Path, text: str, used_columns: Collection[str]) -> Iterator[TableRecord]:
    lines = io.StringIO(text)
    header_line_number, delimiter, header = _find_csv_header(path, lines, used_columns)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        location = f"{path}, line {header_line_number + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{location}: {error}. Check the quotation marks.") from None
        if any(cells[len(header) :]):
            raise InputError(
                f"{location}: more cells than the header has. "
                f"Quote text that contains {delimiter!r}."
            )
        if any(cells):
            cells += [""] * (len(header) - len(cells))
            yield TableRecord(location, dict(zip(header, cells, strict=False)))


def _find_csv_header(
    path: Path, lines: Iterator[str], used_columns: Collection[str]
) -> tuple[int, str, list[str]]:
    """Consumes `lines` through the header; returns its line number, delimiter and columns."""
    for line_number, line in enumerate(islice(lines, _MAX_LINES_BEFORE_HEADER + 1), 1):
        for delimiter in _DELIMITERS:
            prefix = line[: csv.field_size_limit()]
            cells = next(csv.reader([prefix], delimiter=delimiter, skipinitialspace=True))
            with locate_errors(f"{path}, line {line_number}"):
                if header := _parse_header(cells, used_columns):
                    return line_number, delimiter, header
    raise InputError(
        f"{path} is neither JSON, JSON Lines, .xlsx nor CSV with an `action` column in its header."
    )


def _parse_header(cells: Sequence[str], used_columns: Collection[str]) -> list[str] | None:
    """Returns the normalized column names, or None unless there are `action` and another one."""
    header = [normalize_column_name(cell) for cell in cells]
    if "action" not in header or sum(map(bool, header)) == 1:
        return None
    check_duplicate_columns(header, used_columns)
    while not header[-1]:
        header.pop()
    return header
