"""The multi-class support vector machine on a precomputed kernel: scikit-learn fits it, NumPy applies it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernelmed.errors import InputError
from kernelmed.learning.arrays import Flags, Floats, Indices, demote_absent
from kernelmed.learning.record import Record

SCHEMES = ("ovo", "ova", "ecoc")
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Machines:
    """Two-class machines and the code that makes one classifier of them.

    `codes[c, m]` is +1 or -1 for the side that class c takes in machine m, or 0 if it takes no part.
    """

    scheme: str
    codes: Floats
    support: Indices
    coefficients: Floats
    intercepts: Floats
    present: Flags
    hard_margin: bool = False

    def decisions(self, gram: Floats) -> Floats:
        """Each machine's value, given the kernel between new cases and the support vectors."""
        return gram @ self.coefficients + self.intercepts

    def scores(self, gram: Floats) -> Floats:
        """A score for each class. The largest is the class that the scheme decides on."""
        decisions = self.decisions(gram)
        scores = np.zeros((len(gram), len(self.codes)))
        for number in np.flatnonzero(self.codes.any(axis=1)):
            code = self.codes[number]
            if self.scheme == "ecoc":
                scores[:, number] = -np.maximum(0, 1 - decisions * code).mean(axis=1)
            else:
                rivals = code > 0 if self.scheme == "ova" else code != 0
                scores[:, number] = (decisions[:, rivals] * code[rivals]).min(axis=1, initial=np.inf)
        demote_absent(scores, self.present)
        if self.scheme == "ovo" and self.codes.size:
            # Where the votes go round in a circle, the best worst margin need not belong to their winner.
            votes = (decisions > 0) @ (self.codes.T > 0).astype(float) + (decisions <= 0) @ (self.codes.T < 0).astype(
                float
            )
            winners = votes.argmax(axis=1)
            passed_over = np.flatnonzero(scores.argmax(axis=1) != winners)
            scores[passed_over, winners[passed_over]] = scores[passed_over].max(axis=1) + 1e-9
        return scores

    def to_record(self) -> dict[str, Any]:
        """The content for a model file."""
        return {
            "scheme": self.scheme,
            "codes": self.codes,
            "support": self.support,
            "coefficients": self.coefficients,
            "intercepts": self.intercepts,
            "present": self.present,
        }

    @classmethod
    def from_record(cls, record: Record, n_classes: int | None = None) -> "Machines":
        """Read what `to_record` gave."""
        scheme, codes = record.text("scheme", SCHEMES), record.array("codes", (n_classes, None))
        support = record.indices("support", (None,))
        present = record.array("present", (len(codes),)) > 0
        sides = codes > 0 if scheme == "ova" else codes != 0
        record.require(present.any() and np.isin(codes, (-1, 0, 1)).all(), "codes")
        record.require(not codes.size or (sides.any(axis=1) == present).all(), "codes")
        coefficients = record.array("coefficients", (len(support), codes.shape[1]))
        return cls(scheme, codes, support, coefficients, record.array("intercepts", (codes.shape[1],)), present)


def error_correcting_code(n_classes: int) -> Floats:
    """Every split of the classes in two, or for more than five a fixed random choice with distant rows."""
    if n_classes <= 5:
        return np.array([(1.0, *rest) for rest in itertools.product((-1, 1), repeat=n_classes - 1)][:-1]).T
    random = np.random.default_rng(n_classes)
    candidates = []
    for _ in range(200):
        code = random.choice([-1.0, 1.0], (n_classes, math.ceil(10 * math.log2(n_classes))))
        code = np.unique(code * code[0], axis=1)
        candidates.append(code[:, (code < 0).any(axis=0)])
    pairs = np.triu_indices(n_classes, 1)
    return max(candidates, key=lambda code: (code.shape[1] - (code @ code.T)[pairs]).min())


def fit_machines(
    gram: Floats,
    y: Indices,
    n_classes: int,
    cost: float,
    scheme: str = "ovo",
    balanced: bool = False,
    tolerance: float = TOLERANCE,
) -> Machines:
    """Fit on the kernel between the training cases. `balanced` makes every class weigh the same."""
    if scheme not in SCHEMES:
        raise InputError("The scheme {name} is not one of {choices}.", name=scheme, choices=", ".join(SCHEMES))
    if not cost > 0:
        raise InputError("The SVM's cost must be positive, not {cost}.", cost=cost)
    counts = np.bincount(y, minlength=n_classes)
    present = counts > 0
    seen = int(present.sum())
    if seen < 2:
        return Machines("ovo", np.zeros((n_classes, 0)), np.arange(0), np.zeros((0, 0)), np.zeros(0), present, True)

    weights = len(y) / (seen * counts[y]) if balanced else np.ones(len(y))
    ranks = (np.cumsum(present) - 1)[y]
    if scheme == "ovo" or seen == 2:
        scheme = "ovo"
        code, coefficients, intercepts = one_against_one(gram, ranks, seen, cost, weights, tolerance)
    else:
        code = 2 * np.eye(seen) - 1 if scheme == "ova" else error_correcting_code(seen)
        fits = [one_against_one(gram, (side[ranks] < 0) * 1, 2, cost, weights, tolerance) for side in code.T]
        coefficients, intercepts = np.hstack([fit[1] for fit in fits]), np.hstack([fit[2] for fit in fits])
    codes = np.zeros((n_classes, code.shape[1]))
    codes[present] = code
    largest = np.abs(coefficients).max(axis=1)
    support = np.flatnonzero(largest)
    hard_margin = bool((largest < cost * weights * (1 - 1e-9)).all())
    return Machines(scheme, codes, support, coefficients[support], intercepts, present, hard_margin)


def one_against_one(
    gram: Floats, y: Indices, n_classes: int, cost: float, weights: Floats, tolerance: float = TOLERANCE
) -> tuple[Floats, Floats, Floats]:
    """The code, each case's coefficient in each machine, and the intercepts, from one call of the solver."""
    import sklearn
    from sklearn.svm import SVC

    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        solver = SVC(C=cost, kernel="precomputed", tol=tolerance, random_state=0).fit(gram, y, sample_weight=weights)
    # scikit-learn reverses libsvm's sign when there are two classes.
    sign = -1 if n_classes == 2 else 1
    first, second = np.triu_indices(n_classes, 1)
    machines = np.arange(len(first))
    code = np.zeros((n_classes, len(first)))
    code[first, machines], code[second, machines] = 1, -1
    # A support vector's coefficients are listed by rival class, which is the order of its class's machines.
    machines_of = np.nonzero(code)[1].reshape(n_classes, n_classes - 1)
    coefficients = np.zeros((len(y), len(first)))
    coefficients[solver.support_[:, None], machines_of[y[solver.support_]]] = sign * solver.dual_coef_.T
    return code, coefficients, sign * solver.intercept_


def cost_path_scores(
    gram: Floats,
    gram_test: Floats,
    y: Indices,
    n_classes: int,
    costs: Sequence[float] | Floats,
    scheme: str = "ovo",
    balanced: bool = False,
    tolerances: Sequence[float] | Floats | None = None,
) -> Floats:
    """Scores of the test cases at each cost, shaped (costs, test cases, classes)."""
    scores = np.empty((len(costs), len(gram_test), n_classes))
    settled = None
    for number in np.argsort(costs):
        if settled is not None:
            scores[number] = scores[settled]
            continue
        tolerance = TOLERANCE if tolerances is None else tolerances[number]
        machines = fit_machines(gram, y, n_classes, float(costs[number]), scheme, balanced, float(tolerance))
        # Zeros for the other cases are quicker than copying out the support vectors' columns.
        coefficients = np.zeros((len(y), len(machines.intercepts)), gram_test.dtype)
        coefficients[machines.support] = machines.coefficients
        scores[number] = replace(machines, coefficients=coefficients).scores(gram_test)
        # Once no coefficient reaches its bound, a greater cost gives the same solution.
        if machines.hard_margin:
            settled = number
    return scores
