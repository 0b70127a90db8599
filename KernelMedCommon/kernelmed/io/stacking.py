"""Slices that each have their own position, as one grid. A tilt makes it sheared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelmed.limits import check_voxels

_EVEN = 0.05  # share of the slice step by which rounded positions may miss a regular grid


@dataclass(frozen=True, eq=False)
class Stack:
    """`positions` are those of the first pixels of two or more slices, in spatial order."""

    positions: NDArray[np.float64]

    @property
    def span(self) -> NDArray[np.float64]:
        return np.asarray(self.positions[-1] - self.positions[0])

    @property
    def along(self) -> NDArray[np.float64]:
        """Each slice's distance from the first, along the line to the last."""
        return np.asarray((self.positions - self.positions[0]) @ self.span / np.linalg.norm(self.span))

    @property
    def off_line(self) -> float:
        """How far from that line the slices lie."""
        on_line = self.positions[0] + np.outer(self.along / self.along[-1], self.span)
        return float(np.abs(self.positions - on_line).max())

    @property
    def is_even(self) -> bool:
        regular = np.linspace(0, self.along[-1], len(self.positions))
        return bool(np.abs(self.along - regular).max() <= _EVEN * regular[1])

    def even_slices(self, pixels: int) -> NDArray[np.float64]:
        """The fractional slice at each step of an even grid, which is about as fine as the finer slices."""
        along = self.along
        count = round(along[-1] / np.quantile(np.diff(along), 0.25)) + 1
        check_voxels([count, pixels], "The evenly spaced series")
        return np.asarray(np.interp(np.linspace(0, along[-1], count), along, np.arange(len(along))))


def interpolate_slices(array: NDArray[Any], indices: NDArray[np.float64]) -> NDArray[np.float32]:
    even = np.empty((len(indices), *array.shape[1:]), np.float32)
    for target, index in zip(even, indices, strict=True):
        below = min(int(index), len(array) - 2)
        share = np.float32(index - below)
        target[...] = array[below] * (1 - share) + array[below + 1] * share
    return even
