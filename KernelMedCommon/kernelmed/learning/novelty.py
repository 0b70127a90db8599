"""The flag on a case that is unlike anything in training. It keeps summary statistics only, never a case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernelmed.learning.arrays import Floats, Indices
from kernelmed.learning.record import Record
from kernelmed.learning.scaling import Scaling

_MAX_AXES = 20
_CASES_PER_AXIS = 8
_LEAST_FEATURE_LIMIT = 6
_MAX_MISSING_SHARE = 0.2
_HELD_OUT_PARTS = 5
_EXACT_UP_TO = 500  # rows or columns; a full decomposition costs their square


def _principal_axes(scaled: Floats) -> tuple[Floats, Floats]:
    """At least the leading singular values, and their axes."""
    if min(scaled.shape) <= _EXACT_UP_TO:
        return np.linalg.svd(scaled, full_matrices=False)[1:]
    from sklearn.utils.extmath import randomized_svd

    _, singular, axes = randomized_svd(scaled, _MAX_AXES, n_oversamples=_MAX_AXES, random_state=0)
    return singular, axes


@dataclass(frozen=True)
class Novelty:
    """A Gaussian with a few principal axes, and limits on the distance from it and on each feature."""

    scaling: Scaling
    axes: Floats
    variances: Floats
    residual_variance: float
    feature_limits: Floats
    limit: float = np.inf
    missing_limit: float = _MAX_MISSING_SHARE

    @classmethod
    def fit(cls, features: Floats, groups: Indices | None = None, tame_outliers: bool = False) -> "Novelty":
        """Learn from training rows. The limit comes from held-out patients, who lie further out than fitted ones."""
        patients = np.arange(len(features)) if groups is None else np.unique(groups, return_inverse=True)[1]
        parts = patients % _HELD_OUT_PARTS
        held_out = np.concatenate(
            [
                cls._gaussian(features[parts != part], tame_outliers).distances(features[parts == part])
                for part in np.unique(parts)
            ]
        )
        # Tukey's outer fence, which a few wild training cases cannot stretch; yet at most 1% of cases lie past it.
        lower, upper, extreme = np.quantile(held_out, [0.25, 0.75, 0.99], method="lower")
        limit = max(upper + 3 * (upper - lower), extreme, 1.5 * upper, 1.0)
        missing = max(_MAX_MISSING_SHARE, float(np.quantile((~np.isfinite(features)).mean(axis=1), 0.95)))
        return replace(cls._gaussian(features, tame_outliers), limit=float(limit), missing_limit=missing)

    @classmethod
    def _gaussian(cls, features: Floats, tame_outliers: bool) -> "Novelty":
        scaling = Scaling.fit(features, tame_outliers)
        scaled = scaling(features)
        count, width = scaled.shape
        singular, axes = _principal_axes(scaled)
        kept = min(_MAX_AXES, count // _CASES_PER_AXIS, width - 1)
        variances = singular[:kept] ** 2 / count
        residual = max(float(np.vdot(scaled, scaled) / count - variances.sum()) / (width - kept), 1e-3)
        limits = np.maximum(_LEAST_FEATURE_LIMIT, np.ceil(2 * np.abs(scaling.unbounded(features)).max(axis=0)))
        return cls(scaling, axes[:kept], np.maximum(variances, residual), residual, limits)

    def distances(self, features: Floats) -> Floats:
        """The Mahalanobis distance per feature: about 1 for a typical case."""
        scaled = self.scaling(features)
        along = scaled @ self.axes.T
        across = ((scaled - along @ self.axes) ** 2).sum(axis=1)
        squares = (along**2 / self.variances).sum(axis=1) + across / self.residual_variance
        return np.asarray(np.sqrt(squares / scaled.shape[1]))

    def reasons(self, features: Floats, names: Sequence[str]) -> list[str | None]:
        """For each row, why it is unlike the training cases, or None."""
        gaps = (~np.isfinite(features)).sum(axis=1)
        return [
            self._reason(scaled, float(distance), int(missing), names)
            for scaled, distance, missing in zip(
                self.scaling.unbounded(features), self.distances(features), gaps, strict=True
            )
        ]

    def _reason(self, scaled: Floats, distance: float, missing: int, names: Sequence[str]) -> str | None:
        if missing > self.missing_limit * len(scaled):
            return f"{missing} of its {len(scaled)} features are missing."
        excess = np.abs(scaled) / self.feature_limits
        if distance <= self.limit and excess.max() <= 1:
            return None
        furthest = ", ".join(f"{names[index]} ({scaled[index]:+.3g} SD)" for index in np.argsort(-excess)[:3])
        if distance > self.limit:
            return (
                f"Its features together are unlike the training cases (distance {distance:.1f}, "
                f"limit {self.limit:.1f}). Furthest out: {furthest}."
            )
        return f"A feature is far outside the training range. Furthest out: {furthest}."

    def to_record(self) -> dict[str, Any]:
        """The content for a model file."""
        return {
            "scaling": self.scaling.to_record(),
            "axes": self.axes,
            "variances": self.variances,
            "residual_variance": self.residual_variance,
            "feature_limits": self.feature_limits,
            "limit": self.limit,
            "missing_limit": self.missing_limit,
        }

    @classmethod
    def from_record(cls, record: Record, n_features: int | None = None) -> "Novelty":
        """Read what `to_record` gave."""
        limits = record.array("feature_limits", (n_features,), positive=True)
        axes = record.array("axes", (None, len(limits)))
        return cls(
            Scaling.from_record(record.part("scaling"), len(limits)),
            axes,
            record.array("variances", (len(axes),), positive=True),
            record.number("residual_variance", least=1e-6),
            limits,
            record.number("limit", least=0),
            record.number("missing_limit", least=0),
        )
