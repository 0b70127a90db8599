"""Rows as the content of a table node."""

import math
import numbers
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util import numpy_support

from KernelMedLib.edits import digestOfCells, noteDigest


class TableContent:
    """Making it touches no node, so a large one belongs in a job's thread.

    Columns of numbers stay numeric, so that they can be plotted; they hold the six digits that Slicer saves.
    """

    def __init__(self, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        titles = [_cellText(name) for name in names]
        made = [_column(cells) for cells in list(zip(*rows, strict=True)) or [()] * len(names)]
        self._table = vtk.vtkTable()
        for title, (column, _texts) in zip(titles, made, strict=True):
            column.SetName(title)
            self._table.AddColumn(column)
        self._digest = digestOfCells(titles, zip(*(texts for _column, texts in made), strict=True))

    def writeTo(self, node: Any) -> None:
        with slicer.util.NodeModify(node):
            node.RemoveAllColumns()
            node.GetTable().ShallowCopy(self._table)
            node.SetUseColumnTitleAsColumnHeader(True)
            node.Modified()
        noteDigest(node, self._digest)


def _column(cells: Sequence[Any]) -> tuple[Any, list[str]]:
    """The column, and its cells as Slicer shows them."""
    kinds = set(map(type, cells))
    if bool not in kinds and all(issubclass(kind, numbers.Real) for kind in kinds) and all(map(math.isfinite, cells)):
        texts = [f"{float(cell):.6g}" for cell in cells]
        return numpy_support.numpy_to_vtk(np.array(texts, float), deep=True), texts
    column, texts = vtk.vtkStringArray(), list(map(cache(_cellText) if kinds == {str} else _cellText, cells))
    for text in texts:
        column.InsertNextValue(text)
    return column, texts


def _cellText(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return f"{cell:.6g}" if math.isfinite(cell) else ""
    # Slicer's table files do not keep double quotes or line breaks, and take # for the start of a comment.
    return "" if cell is None else " ".join(str(cell).replace('"', "'").replace("#", "\uff03").split())
