"""Choosing among a method's settings, and calibrating the choice, inside a training fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kernelmed.errors import InputError
from kernelmed.learning.arrays import Floats, Indices
from kernelmed.learning.calibration import Calibration, calibrate, case_weights
from kernelmed.learning.folds import Fold

CRITERIA = ("log_loss", "accuracy", "balanced_accuracy")


@dataclass(frozen=True)
class Tuned:
    """The best candidate, its calibration, and every candidate's merit (larger is better)."""

    best: int
    calibration: Calibration
    merits: Floats


def tune(
    fold: Fold, score: Callable[[Indices, Indices], Floats], criterion: str = "log_loss", balanced: bool = False
) -> Tuned:
    """Cross-validate candidates on the fold's inner splits.

    `score(train, test)` learns from the `train` rows and returns scores shaped (candidates, test rows, classes).
    """
    parts = []
    for train, test in fold.inner:
        fold.check()
        parts.append(score(train, test))
    y = np.concatenate([fold.y[test] for _, test in fold.inner])
    return choose(np.concatenate(parts, axis=1), y, criterion, balanced)


def choose(scores: Floats, y: Indices, criterion: str = "log_loss", balanced: bool = False) -> Tuned:
    """The best of held-out scores shaped (candidates, cases, classes). The first wins a tie."""
    if criterion not in CRITERIA:
        raise InputError("The criterion {name} is not one of {choices}.", name=criterion, choices=", ".join(CRITERIA))
    if criterion == "log_loss":
        calibrations, losses = calibrate(scores, y, balanced)
        best = first_best(-losses)
        return Tuned(best, calibrations[best], -losses)
    merits = (scores.argmax(axis=2) == y) @ case_weights(y, criterion == "balanced_accuracy")
    best = first_best(merits)
    return Tuned(best, calibrate(scores[best][None], y, balanced)[0][0], merits)


def first_best(merits: Floats) -> int:
    """The first of the largest values, rounding error aside."""
    return int(np.argmax(merits >= merits.max() - 1e-9))
