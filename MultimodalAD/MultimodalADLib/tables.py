"""Rows of results as the content of table nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

from KernelMedLib.tables import TableContent


def readableTable(rows: Sequence[Mapping[str, Any]]) -> TableContent:
    names = dict.fromkeys(name for row in rows for name in row)
    return readableColumns({name: [row.get(name) for row in rows] for name in names})


def readableColumns(columns: Mapping[str, Sequence[Any]]) -> TableContent:
    """Numbers are rounded for reading; the run's record keeps them in full."""
    rounded = (
        [float(f"{cell:.4g}") + 0.0 if isinstance(cell, float) else cell for cell in cells]
        for cells in columns.values()
    )
    return TableContent([name.replace("_", " ") for name in columns], zip(*rounded, strict=True))
