"""Rows of results as table nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

from KernelMedLib.results import Results


def writeRows(results: Results, role: str, title: str, rows: Sequence[Mapping[str, Any]]) -> Any:
    """Numbers are rounded for reading; the run's record keeps them in full."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[_rounded(row.get(name)) for name in columns] for row in rows]
    return results.table(role, title, [name.replace("_", " ") for name in columns], cells)


def _rounded(cell: Any) -> Any:
    return float(f"{cell:.4g}") + 0.0 if isinstance(cell, float) else cell
