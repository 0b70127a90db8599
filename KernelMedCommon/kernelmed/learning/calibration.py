"""Scores to probabilities: Platt's method, widened to many classes as softmax(slope * score + offset)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelmed.learning.arrays import Floats, Indices
from kernelmed.learning.record import Record

# Scores that predict nothing, or the reverse, give the class shares but keep their order.
_LEAST_SLOPE = 1e-3
_NEWTON_STEPS = 50


def _log_softmax(logits: Floats, axis: int) -> Floats:
    shifted: Floats = logits - logits.max(axis=axis, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return shifted


@dataclass(frozen=True)
class Calibration:
    """One slope for all the classes and an offset for each."""

    slope: float
    offsets: Floats

    def probabilities(self, scores: Floats) -> Floats:
        """Class probabilities for scores of shape (cases, classes)."""
        return np.exp(_log_softmax(self.slope * np.asarray(scores, dtype=float) + self.offsets, -1))

    def to_record(self) -> dict[str, Any]:
        """The content for a model file."""
        return {"slope": self.slope, "offsets": self.offsets}

    @classmethod
    def from_record(cls, record: Record, n_classes: int | None = None) -> "Calibration":
        """Read what `to_record` gave."""
        return cls(record.number("slope"), record.array("offsets", (n_classes,)))


def case_weights(y: Indices, balanced: bool) -> Floats:
    """Weights that sum to one: equal for each case, or else for each class."""
    weights = 1 / np.bincount(y)[y] if balanced else np.ones(len(y))
    return np.asarray(weights / weights.sum())


def calibrate(scores: Floats, y: Indices, balanced: bool = False) -> tuple[list[Calibration], Floats]:
    """Fit a calibration to each candidate's held-out scores, shaped (candidates, cases, classes).

    Returns the calibrations and the mean log loss of each.
    """
    count, _, n_classes = scores.shape
    # Cases go last, where NumPy's reductions over the few classes are fast.
    unit = np.array(scores.transpose(0, 2, 1), dtype=float, order="C")
    unit -= unit.mean(axis=1, keepdims=True)
    centres = unit.mean(axis=2)
    unit -= centres[:, :, None]
    spreads = np.sqrt((unit**2).mean(axis=(1, 2)))
    spreads[spreads < 1e-12] = 1
    unit /= spreads[:, None, None]

    # Platt's softened targets: n cases of a class justify no more certainty than (n + 1) / (n + 2).
    doubt = 1 / (np.bincount(y)[y] + 2)
    targets = np.where(np.arange(n_classes)[:, None] == y, 1 - doubt, doubt / (n_classes - 1))
    weights = case_weights(y, balanced)
    prior = np.concatenate([[_LEAST_SLOPE], np.log(targets @ weights)])
    fitted = _minimise(np.tile(prior, (count, 1)), unit, targets, weights)
    fitted[fitted[:, 0] < _LEAST_SLOPE] = prior

    losses = _loss(fitted, unit, targets, weights)[0]
    slopes = fitted[:, 0] / spreads
    offsets = fitted[:, 1:] - slopes[:, None] * centres
    return [Calibration(float(slope), offset) for slope, offset in zip(slopes, offsets, strict=True)], losses


def _loss(parameters: Floats, scores: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    logs = _log_softmax(parameters[:, :1, None] * scores + parameters[:, 1:, None], 1)
    return -(logs * targets).sum(axis=1) @ weights, np.exp(logs)


def _minimise(parameters: Floats, scores: Floats, targets: Floats, weights: Floats) -> Floats:
    """Damped Newton steps, for all candidates at once."""
    count, size = parameters.shape
    diagonal = np.arange(1, size)
    loss, chances = _loss(parameters, scores, targets, weights)
    lengths = np.ones(count)
    for _ in range(_NEWTON_STEPS):
        residuals, weighted = (chances - targets) * weights, chances * weights
        gradient = np.column_stack([(residuals * scores).sum(axis=(1, 2)), residuals.sum(axis=2)])
        deviations = scores - (chances * scores).sum(axis=1, keepdims=True)
        hessian = np.empty((count, size, size))
        hessian[:, 0, 0] = (weighted * deviations**2).sum(axis=(1, 2))
        hessian[:, 0, 1:] = hessian[:, 1:, 0] = (weighted * deviations).sum(axis=2)
        hessian[:, 1:, 1:] = -weighted @ chances.transpose(0, 2, 1)
        hessian[:, diagonal, diagonal] += weighted.sum(axis=2)
        # The loss does not change when all offsets shift together, hence the small ridge.
        steps = np.linalg.solve(hessian + 1e-9 * np.eye(size), gradient[:, :, None])[:, :, 0]
        if (steps * gradient).sum(axis=1).max() < 1e-11:
            break
        trial = parameters - lengths[:, None] * steps
        trial_loss, trial_chances = _loss(trial, scores, targets, weights)
        better = trial_loss <= loss + 1e-14
        parameters[better], loss[better], chances[better] = trial[better], trial_loss[better], trial_chances[better]
        lengths = np.where(better, np.minimum(2 * lengths, 1), lengths / 4)
    return parameters
