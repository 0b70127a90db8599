"""Figures, intervals and curves from out-of-fold probabilities."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelmed.learning.arrays import Flags, Floats, Indices
from kernelmed.learning.folds import Cases

_Z = 1.959964
Interval = tuple[float, float]


def pair_auc(positives: Floats, negatives: Floats) -> float:
    """The chance that a positive case scores above a negative one, a tie counting half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(below.sum() / (2 * len(positives) * len(negatives)))


def _comparable(scores: Floats, positive: Flags, fold_of: Indices) -> Iterator[tuple[Floats, Floats]]:
    """Positive and negative scores to rank against each other, from arrays shaped (repeats, cases).

    Scores from different folds come from different models, and pooling them biases the AUC down.
    So each fold that holds both kinds of case stands alone, unless most of the rarer kind would then go uncounted.
    """
    for repeat_scores, folds in zip(scores, fold_of, strict=True):
        mixed = np.intersect1d(folds[positive], folds[~positive])
        covered = np.isin(folds, mixed)
        enough = covered[positive if positive.mean() <= 0.5 else ~positive].mean() >= 0.5
        for block in [folds == fold for fold in mixed] if enough else [np.ones_like(positive)]:
            yield repeat_scores[block & positive], repeat_scores[block & ~positive]


def fold_auc(scores: Floats, positive: Flags, fold_of: Indices) -> float:
    """The mean AUC over folds and repeats."""
    return float(np.mean([pair_auc(*pair) for pair in _comparable(scores, positive, fold_of)]))


def mean_roc(scores: Floats, positive: Flags, fold_of: Indices) -> tuple[Floats, Floats]:
    """The ROC curve averaged over the same folds as `fold_auc`: false and true positive rates."""
    grid = np.linspace(0, 1, 201)
    curves = []
    for positives, negatives in _comparable(scores, positive, fold_of):
        thresholds = np.unique(np.concatenate([positives, negatives, [np.inf]]))[::-1]
        false, true = (1 - np.searchsorted(np.sort(side), thresholds) / len(side) for side in (negatives, positives))
        curves.append(np.interp(grid, false, true))
    return np.concatenate([[0], grid]), np.concatenate([[0], np.mean(curves, axis=0)])


def calibration_curve(probabilities: Floats, y: Indices, bins: int = 8) -> tuple[Floats, Floats]:
    """Stated against observed frequency in bins of equal count.

    With two classes this is about the positive one, and with more about the predicted one.
    """
    if probabilities.shape[-1] == 2:
        stated, happened = probabilities[..., 1], np.broadcast_to(y == 1, probabilities.shape[:-1])
    else:
        stated, happened = probabilities.max(axis=-1), probabilities.argmax(axis=-1) == y
    bin_of = np.searchsorted(np.quantile(stated, np.arange(1, bins) / bins), stated.ravel())
    counts = np.bincount(bin_of)
    sums = [np.bincount(bin_of, values.ravel())[counts > 0] for values in (stated, happened)]
    return sums[0] / counts[counts > 0], sums[1] / counts[counts > 0]


def effective_patients(groups: Indices) -> float:
    """How many independent cases these rows are worth, if those of one patient always agree."""
    sizes = np.bincount(groups).astype(float)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def wilson_interval(share: float, count: float) -> Interval:
    """Wilson's 95% interval for a proportion."""
    centre = share + _Z**2 / (2 * count)
    reach = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    scale = 1 + _Z**2 / count
    return max(0.0, min(share, (centre - reach) / scale)), min(1.0, max(share, (centre + reach) / scale))


def auc_interval(auc: float, positives: float, negatives: float) -> Interval:
    """The true AUCs from which this one is within 1.96 standard errors, by Hanley and McNeil's variance."""
    true = np.linspace(0, 1, 2001)
    others = (positives + negatives) / 2 - 1
    variances = true * (1 - true) * (1 + others * ((1 - true) / (2 - true) + true / (1 + true)))
    plausible = np.append(true[(true - auc) ** 2 <= _Z**2 * variances / (positives * negatives)], auc)
    return float(plausible.min()), float(plausible.max())


def _mean_interval(values: Floats, intervals: list[Interval]) -> Interval:
    """The interval of a mean of independent estimates, from the interval of each."""
    below, above = np.sqrt(((np.array(intervals) - values[:, None]) ** 2).sum(axis=0)) / len(values)
    return float(values.mean() - below), float(values.mean() + above)


def figures(probabilities: Floats, cases: Cases, fold_of: Indices) -> dict[str, Any]:
    """One method's figures, each a mean over repeats, from probabilities shaped (repeats, cases, classes)."""
    repeats, count, n_classes = probabilities.shape
    confusion = np.zeros((repeats, n_classes, n_classes))
    np.add.at(confusion, (np.arange(repeats)[:, None], cases.y, probabilities.argmax(axis=2)), 1)
    hits, actual, called = confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=2), confusion.sum(axis=1)
    members = [cases.y == number for number in range(n_classes)]
    by_class = {
        "sensitivity": hits / actual,
        "specificity": 1 - (called - hits) / (count - actual),
        "class_auc": np.array(
            [
                [fold_auc(probabilities[[r], :, number], inside, fold_of[[r]]) for number, inside in enumerate(members)]
                for r in range(repeats)
            ]
        ),
    }
    overall = {
        "accuracy": hits.sum(axis=1) / count,
        "balanced_accuracy": by_class["sensitivity"].mean(axis=1),
        "auc": by_class["class_auc"].mean(axis=1),
        "macro_f1": (2 * hits / (actual + called)).mean(axis=1),
        "brier": ((probabilities - np.eye(n_classes)[cases.y]) ** 2).sum(axis=2).mean(axis=1),
    }
    means = {name: values.mean(axis=0) for name, values in (overall | by_class).items()}
    spreads = {name: values.std(axis=0, ddof=int(repeats > 1)) for name, values in (overall | by_class).items()}

    def plain(values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: dict(zip(cases.classes, np.asarray(value).tolist(), strict=True))
            if name in by_class
            else np.asarray(value).tolist()
            for name, value in values.items()
        }

    pooled = fold_of * 0
    return {
        **plain(means),
        "pooled_auc": float(
            np.mean([fold_auc(probabilities[..., number], inside, pooled) for number, inside in enumerate(members)])
        ),
        "spread": plain(spreads) if repeats > 1 else None,
        "intervals": plain(_intervals(means, cases, members)),
        "confusion": confusion.mean(axis=0).tolist(),
    }


def figure(summary: dict[str, Any], name: str, label: str | None = None) -> tuple[float, Interval, float | None]:
    """One figure out of `figures`, overall or for a class: its mean, its interval and its spread over repeats."""

    def pick(source: dict[str, Any]) -> Any:
        return source[name] if label is None else source[name][label]

    return pick(summary), pick(summary["intervals"]), pick(summary["spread"]) if summary["spread"] else None


def _intervals(means: dict[str, Any], cases: Cases, members: list[Flags]) -> dict[str, Any]:
    inside = [effective_patients(cases.groups[rows]) for rows in members]
    outside = [effective_patients(cases.groups[~rows]) for rows in members]
    sensitivities = list(map(wilson_interval, means["sensitivity"], inside))
    aucs = list(map(auc_interval, means["class_auc"], inside, outside))
    return {
        "accuracy": wilson_interval(means["accuracy"], effective_patients(cases.groups)),
        "balanced_accuracy": _mean_interval(means["sensitivity"], sensitivities),
        # The classes' AUCs share their cases, so their errors are not taken to cancel.
        "auc": np.mean(aucs, axis=0),
        "sensitivity": sensitivities,
        "specificity": list(map(wilson_interval, means["specificity"], outside)),
    }
