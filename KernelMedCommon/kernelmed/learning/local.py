"""Classifiers that decide from a case's nearest training cases: RLMC, LMC, LPC, HKNN and KNN.

Each function serves a whole list of neighbourhood sizes at the cost of the largest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernelmed.learning.arrays import Floats, Indices, demote_absent, smallest

LOCAL_METHODS = ("rlmc", "lmc", "lpc", "hknn", "knn")
_BLOCK_VALUES = 300_000
_ROUNDING = 1e-12


def nearest(queries: Floats, rows: Floats, count: int) -> tuple[Indices, Floats]:
    """The indices of each query's nearest rows, and their distances. A tie goes to the lower index."""
    count = min(count, len(rows))
    indices, distances = np.empty((len(queries), count), dtype=np.intp), np.empty((len(queries), count))
    origin = rows.mean(axis=0)
    centred, moved = rows - origin, queries - origin
    lengths, own_lengths = np.vecdot(centred, centred), np.vecdot(moved, moved)
    for block in _blocks(len(queries), len(rows)):
        squares = (-2 * moved[block]) @ centred.T
        squares += lengths
        found = smallest(squares, count + 1)
        least = np.take_along_axis(squares, found, axis=1) + own_lengths[block, None]
        indices[block], distances[block] = found[:, :count], np.sqrt(np.maximum(least[:, :count], 0))
        # The matrix product's rounding would break true ties, so close calls are settled by direct differences.
        gaps = np.diff(least, axis=1).min(axis=1, initial=np.inf)
        close = block.start + np.flatnonzero(gaps <= _ROUNDING * (own_lengths[block] + lengths.max()))
        if len(close):
            from scipy.spatial.distance import cdist

            between = cdist(queries[close], rows)
            indices[close] = smallest(between, count)
            distances[close] = np.take_along_axis(between, indices[close], axis=1)
    return indices, distances


def _blocks(count: int, values_each: int) -> list[slice]:
    step = max(1, _BLOCK_VALUES // max(1, values_each))
    return [slice(start, start + step) for start in range(0, count, step)]


@dataclass(frozen=True)
class Neighbours:
    """Training cases, with the settings to try on them: every size with every penalty, sizes varying slowest.

    Only HKNN has penalties, and only LPC has `posteriors`: each row's weight at each size.
    """

    method: str
    rows: Floats
    y: Indices
    n_classes: int
    sizes: Sequence[int]
    penalties: Sequence[float] = (1.0,)
    posteriors: Floats | None = None

    @classmethod
    def fit(
        cls,
        method: str,
        rows: Floats,
        y: Indices,
        n_classes: int,
        sizes: Sequence[int],
        penalties: Sequence[float] = (1.0,),
    ) -> "Neighbours":
        """Keep the training cases, and for LPC weigh them."""
        posteriors = _posteriors(rows, y, np.asarray(sizes)) if method == "lpc" else None
        return cls(method, rows, y, n_classes, sizes, penalties if method == "hknn" else (1.0,), posteriors)

    def nearest_by_class(self, queries: Floats, count: int) -> list[Indices]:
        """For each class that is present, every query's `count` nearest rows of it."""
        members = [np.flatnonzero(self.y == number) for number in np.unique(self.y)]
        return [rows[nearest(queries, self.rows[rows], count)[0]] for rows in members]

    def scores(self, queries: Floats, found: Sequence[Indices] = ()) -> Floats:
        """Scores shaped (settings, queries, classes), largest for the predicted class.

        `found` is what `nearest_by_class` gave for as many neighbours or more, if another method has searched already.
        """
        present = np.bincount(self.y, minlength=self.n_classes) > 0
        if self.method == "knn":
            return demote_absent(self._votes(queries), present)
        distances = self.distances(queries, found)
        # Relative to the two nearest classes, so that a remote case is not more certain than a typical one.
        scale = np.sort(distances[..., present], axis=-1)[..., :2].sum(axis=-1, keepdims=True)
        scale = np.where(scale > 0, scale, distances[..., present].max(axis=-1, keepdims=True))
        return demote_absent(-np.log1p(distances / np.where(scale > 0, scale, 1)), present)

    def distances(self, queries: Floats, found: Sequence[Indices] = ()) -> Floats:
        """The method's distance to each class, shaped (settings, queries, classes); infinite for an absent class."""
        sizes = np.asarray(self.sizes)
        classes = np.unique(self.y)
        chosen = [own[:, : sizes.max()] for own in found or self.nearest_by_class(queries, int(sizes.max()))]
        width = sum(indices.shape[1] for indices in chosen)
        squares = np.full((len(queries), len(sizes) * len(self.penalties), self.n_classes), np.inf)
        for block in _blocks(len(queries), width * max(width, self.rows.shape[1])):
            offsets = [self.rows.take(indices[block], axis=0) for indices in chosen]
            for offset in offsets:
                offset -= queries[block, None]
            if self.method == "rlmc":
                parts = _relative_means(offsets, sizes)
            elif self.method == "hknn":
                parts = [_hyperplanes(offset, sizes, np.asarray(self.penalties, dtype=float)) for offset in offsets]
            else:
                parts = [self._centres(o, indices[block]) for o, indices in zip(offsets, chosen, strict=True)]
            squares[block, :, classes] = np.stack(parts, axis=-1)
        return np.sqrt(np.maximum(squares, 0)).transpose(1, 0, 2)

    def _centres(self, offsets: Floats, indices: Indices) -> Floats:
        """Squared distance to the neighbours' mean (LMC) or to their posterior-weighted mean (LPC)."""
        weights = _averaging(np.asarray(self.sizes), offsets.shape[1])
        if self.posteriors is not None:
            weights = weights * self.posteriors[indices].transpose(0, 2, 1)
            weights /= weights.sum(axis=2, keepdims=True)
        return np.asarray(((weights @ offsets) ** 2).sum(axis=2))

    def _votes(self, queries: Floats) -> Floats:
        """Each class's share of the nearest rows, with a tie going to the class that has the nearest."""
        sizes = np.asarray(self.sizes)
        ballots = np.eye(self.n_classes)[self.y[nearest(queries, self.rows, int(sizes.max()))[0]]]
        count = ballots.shape[1]
        shares = _averaging(sizes, count) @ ballots
        earliness = (ballots * np.linspace(1e-3, 0, count, endpoint=False)[:, None]).max(axis=1) / count
        return np.asarray(shares + earliness[:, None]).transpose(1, 0, 2)


def _averaging(sizes: Indices, count: int) -> Floats:
    """One row for each size, which averages that many of the first of `count` neighbours."""
    return np.asarray((np.arange(count) < sizes[:, None]) / np.minimum(sizes, count)[:, None])


def _posteriors(rows: Floats, y: Indices, sizes: Indices) -> Floats:
    """The share of each row's own class among itself and its nearest other rows, shaped (rows, sizes)."""
    indices = nearest(rows, rows, int(sizes.max()) + 1)[0]
    # Among duplicates a row need not be its own first neighbour.
    order = np.argsort(indices == np.arange(len(rows))[:, None], axis=1, kind="stable")[:, :-1]
    alike = y[np.take_along_axis(indices, order, axis=1)] == y[:, None]
    counts = np.cumsum(np.column_stack([np.ones(len(rows)), alike]), axis=1)
    reach = np.minimum(sizes, alike.shape[1])
    return np.asarray(counts[:, reach] / (reach + 1))


def _relative_means(offsets: Sequence[Floats], sizes: Indices) -> list[Floats]:
    """RLMC: describe every neighbour by its distances to all neighbours and the query, then take local means."""
    together = np.concatenate(offsets, axis=1)
    lengths = np.einsum("qmd,qmd->qm", together, together)
    between = together @ together.transpose(0, 2, 1)
    between *= -2
    between += lengths[:, :, None]
    between += lengths[:, None, :]
    np.sqrt(np.maximum(between, 0, out=between), out=between)
    diagonal = np.arange(together.shape[1])
    between[:, diagonal, diagonal] = 0
    to_query = np.sqrt(lengths)

    averages = [_averaging(sizes, offset.shape[1]) for offset in offsets]
    in_use = np.hstack(averages) > 0
    squares, start = [], 0
    for average in averages:
        own = slice(start, start + average.shape[1])
        gaps = average @ between[:, own] - to_query[:, None]
        squares.append((gaps**2 * in_use).sum(axis=2) + (to_query[:, own] @ average.T) ** 2)
        start = own.stop
    return squares


def _hyperplanes(offsets: Floats, sizes: Indices, penalties: Floats) -> Floats:
    """HKNN: the penalised squared distance to the plane through k neighbours.

    With G their Gram matrix about the query, it is 1 / (1' inv(G + penalty I) 1) - penalty / k,
    so one Cholesky factor gives it for every k.
    """
    count = offsets.shape[1]
    gram = offsets @ offsets.transpose(0, 2, 1)
    # The floor keeps the factor defined when the features dwarf the penalty.
    ridge = np.maximum(penalties, 1e-12 * np.trace(gram, axis1=1, axis2=2)[:, None])
    # Bordered by ones, the matrix has inv(factor) 1 as its factor's last row.
    bordered, diagonal = np.ones((*ridge.shape, count + 1, count + 1)), np.arange(count)
    bordered[..., :count, :count] = gram[:, None]
    bordered[..., diagonal, diagonal] += ridge[..., None]
    bordered[..., count, count] = 2 * count / ridge
    solved = np.linalg.cholesky(bordered)[..., count, :count]
    reach = np.minimum(sizes, count)
    squares = 1 / np.cumsum(solved**2, axis=2)[:, :, reach - 1] - ridge[:, :, None] / reach
    return np.asarray(squares.transpose(0, 2, 1).reshape(len(offsets), -1))
