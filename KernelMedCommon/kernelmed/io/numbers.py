"""Numbers as spreadsheets write them, with either decimal mark and with thousands separators."""

import re
from collections.abc import Iterable

MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "-", "--", "?", ".", "inf", "-inf", "+inf"})

_NOISE = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": " ", "'": " "})
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other} ]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?", re.ASCII
    )
    for mark, other in ((".", ","), (",", "."))
}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it can have been written with. Empty for text."""
    cell = cell.translate(_NOISE)
    return {
        mark: float(cell.replace("," if mark == "." else ".", "").replace(" ", "").replace(",", "."))
        for mark, pattern in _WRITTEN_WITH.items()
        if pattern.fullmatch(cell)
    }


def may_be_thousands(cells: Iterable[str]) -> bool:
    """Whether some cells have a point, and each of those, like 1.050, could be a whole number."""
    matches = (_EITHER.fullmatch(cell) for cell in cells if "." in cell and cell != ".")
    return bool(next(matches, None)) and all(matches)


def evident_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell proves: 0,5 and 1.234,5 prove a comma, and 1,234 proves nothing."""
    marks: set[str] = set()
    for cell in cells:
        if ("," in cell or "." in cell) and not _EITHER.fullmatch(cell) and len(found := readings(cell)) == 1:
            marks.update(found)
    return marks
