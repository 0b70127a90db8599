"""The cells of delimited text files and workbooks, before any row is taken for the header."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from kernelmed.errors import InputError
from kernelmed.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS, MAX_TABLE_ROWS

NumberedRows = list[tuple[int, list[str]]]

_DELIMITERS = ("\t", ";", ",", "|")
_LONGEST_LINE = 4_000_000
_INVISIBLE = " \t\r\n\u00a0\u200b\ufeff"


def read_cells(path: Path) -> tuple[NumberedRows, str]:
    """The rows that hold anything, each with its line number, and the delimiter."""
    if not path.is_file():
        raise InputError("{name} does not exist.", name=path)
    _check_size(path.stat().st_size, path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError("{name} cannot be read. Save it as .xlsx or CSV.", name=path.name)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook(path), ","
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            delimiter = _find_delimiter(file.read(1 << 18))
            file.seek(0)
            reader = csv.reader(_lines(file), delimiter=delimiter, skipinitialspace=True)
            return _collect(((reader.line_num, row) for row in reader), path), delimiter
    except UnicodeDecodeError:
        raise InputError("{name} is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.", name=path.name) from None
    except csv.Error as error:
        raise InputError("{name} is not a readable table: {cause}.", name=path.name, cause=error) from None


def _lines(file: TextIO) -> Iterator[str]:
    """The csv module would split an endless line into cells before any limit could be checked."""
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise csv.Error(f"a line is longer than {_LONGEST_LINE:,} characters")
        yield line


def _find_delimiter(sample: str) -> str:
    """The one that splits the most rows into the same number of cells, counting the header too."""

    def agreement(delimiter: str) -> int:
        rows = islice(csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True), 200)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    return max(_DELIMITERS, key=agreement) if any(mark in sample for mark in _DELIMITERS) else ","


def _collect(rows: Iterable[tuple[int, list[str]]], path: Path) -> NumberedRows:
    kept, cell_count = [], 0
    for line, row in rows:
        cell_count += len(row)
        cells = [cell.strip(_INVISIBLE) for cell in row]
        if any(cells) and cells[0].lower() != "sep=":
            kept.append((line, cells))
        if len(kept) > MAX_TABLE_ROWS + 1 or cell_count > MAX_TABLE_CELLS:
            raise InputError(
                "{name} is too large: the limits are {rows:,} rows and {cells:,} cells.",
                name=path.name,
                rows=MAX_TABLE_ROWS,
                cells=MAX_TABLE_CELLS,
            )
    return kept


def _check_size(size: int, path: Path) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(
            "{name} is too large: the limit is {limit} MB.", name=path.name, limit=MAX_TABLE_BYTES // 10**6
        )


def _read_workbook(path: Path) -> NumberedRows:
    """The one sheet that holds a table. Sheets of notes are passed over."""
    try:
        import openpyxl
    except ImportError:
        raise InputError(
            "Reading {name} needs the package openpyxl. Install it, or save the table as CSV.", name=path.name
        ) from None
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), path)
        workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
        try:
            sheets = [_collect(_sheet_rows(sheet), path) for sheet in workbook.worksheets]
        finally:
            workbook.close()
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError):
        raise InputError("{name} is damaged or not an .xlsx workbook.", name=path.name) from None
    tables = [rows for rows in sheets if len(rows) > 1 and sum(map(bool, rows[-1][1])) > 1]
    if len(tables) > 1:
        raise InputError(
            "{name} has tables on {count} sheets. Save the one to use on its own.", name=path.name, count=len(tables)
        )
    rows = tables[0] if tables else max(sheets, key=len)
    width = max((len(cells) for _, cells in rows), default=0)
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows]


def _sheet_rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs state a wrong size
    for line, row in enumerate(sheet.iter_rows(), start=1):
        yield line, [_as_shown(cell) for cell in row]


def _as_shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # an id such as 007
    return str(value)
