"""Counting for the texture features, in two or three dimensions.

The grey levels are padded with zeros and flattened, so that a direction is one stride. Nearly all the work is then done
on runs of equal level rather than on pixels: consecutive runs give the co-occurrences, and touching runs the zones.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from kernelmed.progress import Progress, silent


class SizeCounts(NamedTuple):
    """The non-zero cells of a run-length or size-zone matrix."""

    levels: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray


class TextureCounts(NamedTuple):
    """Everything that the texture formulas need. Index 0 of an axis of grey levels is level 1."""

    histogram: np.ndarray
    cooccurrences: np.ndarray  # (direction, level, level), symmetric
    runs: list[SizeCounts]  # one a direction
    zones: SizeCounts
    tone_counts: np.ndarray  # pixels that have a neighbour
    tone_differences: np.ndarray  # their summed distance from their neighbours' mean


def count_textures(levels: np.ndarray, level_count: int, progress: Progress = silent) -> TextureCounts:
    """Count the texture matrices of a uint8 array holding levels 1 to `level_count`, and 0 outside the region."""
    padded_shape = tuple(length + 2 for length in levels.shape)
    axis_strides = [int(np.prod(padded_shape[axis + 1 :])) for axis in range(levels.ndim)]
    size = padded_shape[0] * axis_strides[0]
    flat = np.zeros(size + sum(axis_strides), np.uint8)
    flat[:size].reshape(padded_shape)[(slice(1, -1),) * levels.ndim] = levels
    steps = (sum(map(int.__mul__, signs, axis_strides)) for signs in product((-1, 0, 1), repeat=levels.ndim))
    strides = sorted(step for step in steps if step > 0)

    base = level_count + 1
    cooccurrences = np.empty((len(strides), level_count, level_count))
    runs = []
    for direction, stride in enumerate(strides):
        progress(direction / len(strides), "Measuring texture")
        # Each line begins in the padding, so no run carries over from one line to the next.
        lines = flat[: -(-size // stride) * stride].reshape(-1, stride).T.ravel()
        changes = lines[1:] != lines[:-1]
        ends = np.flatnonzero(changes)
        run_levels = lines[1:].take(ends)
        lengths = ends[1:] - ends[:-1]
        if stride == 1:
            histogram = np.bincount(run_levels[:-1], weights=lengths, minlength=base)[1:]
            zones = _zones(flat[:size], changes, run_levels[:-1], lengths, axis_strides, base)
        pairs = run_levels[:-1].astype(np.uint16) * base + run_levels[1:]
        transitions = np.bincount(pairs, minlength=base * base).reshape(base, base)[1:]
        cooccurrences[direction] = transitions[:, 1:] + np.diag(histogram - transitions.sum(axis=1))
        runs.append(_run_lengths(run_levels[:-1], lengths, base, max(levels.shape)))
    cooccurrences = cooccurrences + cooccurrences.transpose(0, 2, 1)
    return TextureCounts(histogram, cooccurrences, runs, zones, *_tones(flat[:size], axis_strides, histogram))


def _run_lengths(run_levels: np.ndarray, lengths: np.ndarray, base: int, longest: int) -> SizeCounts:
    codes = np.minimum(lengths, longest)  # Only runs of padding are longer.
    codes *= base
    codes += run_levels
    counts = np.bincount(codes)
    counts[::base] = 0
    cells = np.flatnonzero(counts > 0)
    return SizeCounts(cells % base, cells // base, counts[cells])


def _zones(
    flat: np.ndarray,
    changes: np.ndarray,
    run_levels: np.ndarray,
    lengths: np.ndarray,
    axis_strides: list[int],
    base: int,
) -> SizeCounts:
    """Connected areas of one level (8 or 26 neighbours), found by joining the runs along the last axis."""
    first = sum(axis_strides)
    last = len(flat) - first
    run_of = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    origin = int(changes.argmax()) + 1  # Where run 0 begins.
    here = flat[first:last]
    inside = here > 0
    starts, stops = changes[first - 1 : last - 1], changes[first:last]
    earlier, later = [], []
    for signs in product((-1, 0, 1), repeat=len(axis_strides) - 1):
        line = sum(map(int.__mul__, signs, axis_strides))
        if line <= 0:
            continue
        starts_there, stops_there = changes[first + line - 1 : last + line - 1], changes[first + line : last + line]
        # One link for each pair of runs: where their overlap begins, or at the corner where they touch.
        for step, is_new in (
            (line, starts | starts_there),
            (line + 1, stops & stops_there),
            (line - 1, starts & starts_there),
        ):
            links = np.flatnonzero((here == flat[first + step : last + step]) & is_new & inside)
            links += first - origin
            earlier.append(run_of.take(links))
            later.append(run_of[step:].take(links))
    roots = _components(len(lengths), np.concatenate(earlier, dtype=np.intp), np.concatenate(later, dtype=np.intp))
    sizes = np.bincount(roots, weights=lengths, minlength=len(lengths))
    zones = np.flatnonzero((sizes > 0) & (run_levels > 0))
    cells, counts = np.unique(sizes[zones].astype(np.intp) * base + run_levels[zones], return_counts=True)
    return SizeCounts(cells % base, cells // base, counts)


def _components(count: int, lower: np.ndarray, higher: np.ndarray) -> np.ndarray:
    """The lowest node of each node's connected component, given links with `lower < higher`."""
    parent = np.arange(count)
    if not len(lower):
        return parent
    np.minimum.at(parent, higher, lower)
    while not np.array_equal(grandparent := parent.take(parent), parent):
        parent = grandparent.take(grandparent)
    lower, higher = parent.take(lower), parent.take(higher)
    open_links = np.flatnonzero(lower != higher)
    lower, higher = lower.take(open_links), higher.take(open_links)
    # What remains to be joined is a much smaller graph, of the trees' roots.
    involved = np.zeros(count, bool)
    involved[lower] = involved[higher] = True
    roots = np.flatnonzero(involved)
    renumbered = np.empty(count, np.intp)
    renumbered[roots] = np.arange(len(roots))
    lower, higher = renumbered.take(lower), renumbered.take(higher)
    parent[roots] = roots.take(_components(len(roots), np.minimum(lower, higher), np.maximum(lower, higher)))
    return parent.take(parent)


def _tones(flat: np.ndarray, axis_strides: list[int], histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The neighbourhood grey-tone difference matrix, in whole numbers until the last division."""
    base = len(histogram) + 1
    sums, members = flat.astype(np.int16), (flat > 0).view(np.uint8)
    for stride in axis_strides:
        sums = sums[: -2 * stride] + sums[stride:-stride] + sums[2 * stride :]
        members = members[: -2 * stride] + members[stride:-stride] + members[2 * stride :]
    centre = flat[sum(axis_strides) : -sum(axis_strides)]
    # With the pixel counted among the members, |level - neighbours' mean| = |level * members - sum| / (members - 1).
    gaps = np.abs(np.multiply(centre, members, dtype=np.int16) - sums)
    uneven = np.flatnonzero((gaps > 0) & (centre > 0))
    codes = (members.astype(np.uint16) * base + centre).take(uneven)
    most = 3 ** len(axis_strides)
    totals = np.bincount(codes, weights=gaps.take(uneven), minlength=(most + 1) * base).reshape(-1, base)
    isolated = np.bincount(centre[(members == 1) & (centre > 0)], minlength=base)[1:]
    return histogram - isolated, 1 / np.arange(1, most) @ totals[2:, 1:]
