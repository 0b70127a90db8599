"""The SVM's logarithmic grid search by cross-validated accuracy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kernelmed.learning.arrays import Flags, Floats, Indices, Split
from kernelmed.learning.kernels import Kernel
from kernelmed.learning.svm import TOLERANCE, cost_path_scores
from kernelmed.learning.tuning import first_best

PAPER_COSTS = tuple(2.0**power for power in range(-5, 16, 2))
PAPER_GAMMAS = tuple(2.0**power for power in range(-15, 4, 2))

_ROUGH_TOLERANCE = 0.1
# Below this many training cases, or this cost per unit of kernel spread, a rough solution saves nothing.
_ROUGH_FROM_CASES = 300
_ROUGH_FROM_COST = 2.0
# A cell leaves the race when it trails the leader by this many standard errors of their difference.
_HOPELESS = 4.0


@dataclass(frozen=True)
class GridChoice:
    """The best cell, and the mean accuracy over folds of all, shaped (costs, kernels).

    `exact` marks the cells solved in full on every fold. Cells that were dropped early hold NaN.
    """

    cost: float
    kernel: Kernel
    accuracy: float
    accuracies: Floats
    exact: Flags


def search_grid(
    features: Floats | Callable[[Indices], Floats],
    y: Indices,
    splits: Sequence[Split],
    kernels: Sequence[Kernel],
    costs: Sequence[float] = PAPER_COSTS,
    *,
    scheme: str = "ovo",
    balanced: bool = False,
    exhaustive: bool = False,
    check: Callable[[], None] = lambda: None,
) -> GridChoice:
    """Find the most accurate cost and kernel. A tie goes to the first cost, then to the first kernel.

    `features` is a table, or a function that returns it scaled by the given training rows.
    Unless `exhaustive`, hopeless cells are dropped fold by fold and slow ones are solved roughly at first;
    then every cell near the best is solved in full.
    """
    cost_array, n_classes = np.asarray(costs, dtype=float), int(y.max()) + 1
    shape = (len(costs), len(kernels))
    exact = np.ones(shape, dtype=bool)

    def correct(cells: Flags, rough: bool) -> Iterator[Flags]:
        for train, test in splits:
            table = features(train) if callable(features) else features
            # The solver reads the kernel class by class, so that order keeps it in the cache.
            ordered = train[np.argsort(y[train], kind="stable")]
            bases = {
                name: (kernel.base(table[ordered], table[ordered]), kernel.base(table[test], table[ordered]))
                for name, kernel in {kernel.name: kernel for kernel in kernels}.items()
            }
            right = np.zeros((*shape, len(test)), dtype=bool)
            for column in np.flatnonzero(cells.any(axis=0)).tolist():
                check()
                rows = np.flatnonzero(cells[:, column])
                gram, gram_test = (kernels[column].from_base(base) for base in bases[kernels[column].name])
                slow = cost_array[rows] * (gram.diagonal().mean() - gram.mean()) >= _ROUGH_FROM_COST
                slow &= rough and len(train) >= _ROUGH_FROM_CASES
                exact[rows[slow], column] = False
                tolerances = np.where(slow, _ROUGH_TOLERANCE, TOLERANCE)
                scores = cost_path_scores(
                    gram, gram_test, y[ordered], n_classes, cost_array[rows], scheme, balanced, tolerances
                )
                right[rows, column] = scores.argmax(axis=2) == y[test]
            yield right

    racing = np.ones(shape, dtype=bool)
    outcomes = []
    for right in correct(racing, rough=not exhaustive):
        outcomes.append(right)
        if not exhaustive:
            racing &= ~_hopeless(np.concatenate(outcomes, axis=2), racing)
    accuracies = np.where(racing, np.mean([right.mean(axis=2) for right in outcomes], axis=0), -1.0)

    # About four standard deviations of the change that rough solutions make to an accuracy.
    margin = 0.3 / np.sqrt(sum(len(test) for _, test in splits))
    while (finalists := ~exact & (accuracies >= accuracies.max() - margin)).any():
        refined = np.mean([right.mean(axis=2) for right in correct(finalists, rough=False)], axis=0)
        accuracies[finalists], exact[finalists] = refined[finalists], True

    row, column = divmod(first_best(accuracies.ravel()), len(kernels))
    best = float(accuracies[row, column])
    return GridChoice(float(costs[row]), kernels[column], best, np.where(racing, accuracies, np.nan), exact & racing)


def _hopeless(right: Flags, racing: Flags) -> Flags:
    """McNemar's test of each cell against the leader, on the cases scored so far."""
    totals = np.where(racing, right.sum(axis=2), -1)
    leader = np.unravel_index(totals.argmax(), totals.shape)
    return np.asarray(totals[leader] - totals > _HOPELESS * np.sqrt((right != right[leader]).sum(axis=2)))
