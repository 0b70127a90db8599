"""The bias field: a polynomial in log intensity, fitted in turn with the fuzzy classes."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.legendre import legvander

from kernelmed.tissue.clustering import fuzzy_memberships
from kernelmed.tissue.scales import TISSUE_STARTS, tissue_scale
from kernelmed.tissue.survey import Survey

DEGREE = 4
MM_PER_DEGREE = 30.0  # over a shorter span a polynomial would follow anatomy, not the coil
ROUNDS_PER_DEGREE = 15
SETTLED = 1e-3  # the root mean square of a step in the log field
CSF_GAP = 1.3  # CSF lies at least this much further from grey matter than white matter does
SAMPLES = 16_000


@dataclass(frozen=True)
class Field:
    """A smooth gain whose geometric mean over the mask is one."""

    coefficients: np.ndarray  # of Legendre polynomials along each axis
    shape: tuple[int, ...]  # of the box that it was fitted in
    limits: tuple[float, float]  # of its logarithm, so that it stays tame away from the mask

    def on_grid(self, shape: tuple[int, ...], origin: tuple[int, ...] = (0, 0, 0)) -> np.ndarray:
        """The gain on a grid in which the fitted box begins at `origin`."""
        slices, rows, columns = (
            _polynomials(np.arange(size) - start, span, len(self.coefficients) - 1).astype("f4")
            for size, start, span in zip(shape, origin, self.shape, strict=True)
        )
        planes = rows @ self.coefficients.astype(np.float32) @ columns.T
        gain = np.tensordot(slices, planes, axes=1)
        return np.exp(np.clip(gain, *self.limits, out=gain), out=gain)


def _polynomials(index: np.ndarray, size: int, degree: int) -> np.ndarray:
    return legvander((2 * index + 1) / size - 1, degree)


def estimate_fields(
    arrays: list[np.ndarray], survey: Survey, bright_csf: bool = False, classes: int | None = None
) -> list[Field]:
    """One field for each array. The first array decides the classes.

    These are the three tissues, of which CSF, being mostly partial volume, has no say in the field;
    or else any number of `classes`, each with a say that grows with its signal.
    """
    roughness = survey.roughness(arrays[0])
    pure = np.flatnonzero(roughness <= np.median(roughness))
    pure = pure[:: 1 + len(pure) // SAMPLES]
    values = [survey.values(array) for array in arrays]
    logs = [np.log(np.maximum(v[pure], 1e-3 * np.abs(v).mean() + 1e-30)) for v in values]

    spans = np.array(survey.shape)
    highest = np.minimum(spans * survey.spacing // MM_PER_DEGREE, spans // 2).clip(max=DEGREE)
    powers = np.array(sorted(itertools.product(*(range(int(n) + 1) for n in highest)), key=sum))
    powers = powers[(powers.sum(axis=1) > 0) & (powers.sum(axis=1) <= DEGREE)]
    basis = np.ones((len(powers), len(pure)))
    for axis in range(3):
        basis *= _polynomials(survey.index[axis][pure], spans[axis], DEGREE).T[powers[:, axis]]
    means = basis.mean(axis=1)
    basis -= means[:, None]

    # The field is still in the values, so the scale must not hold back their tails.
    scale = replace(tissue_scale(values[0], bright_csf), high=np.inf)
    starts = TISSUE_STARTS if classes is None else (np.arange(classes) + 0.5) / classes
    centres = np.quantile(scale(values[0]), starts)
    fits = np.zeros((len(arrays), len(powers)))
    # Raising the degree step by step keeps a strong field from being mistaken for a class.
    for terms in np.cumsum(np.bincount(powers.sum(axis=1)))[1:]:
        for _ in range(ROUNDS_PER_DEGREE):
            residuals = logs - fits @ basis
            if classes is None:
                # Where CSF is scarce its class would take the darker grey matter, and hide it from the fit.
                centres[0] = min(centres[0], centres[1] - CSF_GAP * (centres[2] - centres[1]))
            pull, centres = _class_pull(scale(np.exp(residuals[0])), centres)
            pull = pull[1:] if classes is None else pull * np.square(centres / centres.max())[:, None]
            steps = np.array([_flattening_step(residual, basis[:terms], pull) for residual in residuals])
            fits[:, :terms] += steps
            if (steps @ basis[:terms]).std(axis=1).max() < SETTLED:
                break

    fields = []
    for fit in fits:
        coefficients = np.zeros((DEGREE + 1,) * 3)
        coefficients[tuple(powers.T)] = fit
        coefficients[0, 0, 0] = -fit @ means
        seen = fit @ basis
        margin = 0.25 * float(np.ptp(seen))
        limits = float(seen.min()) - margin, float(seen.max()) + margin
        fields.append(Field(coefficients, survey.shape, limits))
    return fields


def _class_pull(feature: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared memberships and new centres: one step of fuzzy c-means."""
    pull = np.square(fuzzy_memberships(np.square(feature - centres[:, None]), 2.0)) + 1e-12
    return pull, pull @ feature / pull.sum(axis=1)


def _flattening_step(residual: np.ndarray, basis: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Least squares for the field and the class levels together, with Cauchy weights on outliers."""
    mass = pull.sum(axis=1, keepdims=True)
    squared = np.square(residual - (pull @ residual)[:, None] / mass)
    variance = (pull * squared).sum(axis=1, keepdims=True) / mass
    pull = pull / (1 + squared / (2 * variance + 1e-12))
    weights, mass, sums = pull.sum(axis=0), pull.sum(axis=1), pull @ basis.T
    normal = (basis * weights) @ basis.T - sums.T @ (sums / mass[:, None])
    target = basis @ (weights * residual) - sums.T @ (pull @ residual / mass)
    return np.linalg.solve(normal + 1e-7 * weights.sum() * np.eye(len(basis)), target)
