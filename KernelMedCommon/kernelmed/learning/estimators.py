"""The classifiers as scikit-learn estimators. They do not scale features: put a scaler before them in a Pipeline."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kernelmed.learning.arrays import Floats, Indices
from kernelmed.learning.classifier import SupportVectors
from kernelmed.learning.kernels import Kernel
from kernelmed.learning.local import Neighbours
from kernelmed.learning.search import PAPER_COSTS, PAPER_GAMMAS, search_grid
from kernelmed.learning.svm import fit_machines


class _Classifier(ClassifierMixin, BaseEstimator):
    model_: Neighbours | SupportVectors

    def decision_function(self, X: ArrayLike) -> Floats:
        """A score for each class, or with two classes one value that is positive for the second."""
        scores = self._scores(self._queries(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the largest score."""
        best = self._scores(self._queries(X)).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _queries(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False))

    def _scores(self, queries: Floats) -> Floats:
        return np.asarray(self.model_.scores(queries)[0])

    def _training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Indices]:
        rows, labels = validate_data(self, X, y, dtype=np.float64, copy=True)
        check_classification_targets(labels)
        classes, numbers = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("Training needs at least two classes, and the data hold one class.")
        self.classes_ = classes
        return rows, numbers


class _LocalClassifier(_Classifier):
    _method: ClassVar[str]

    def __init__(self, n_neighbors: int = 5) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Keep the training cases."""
        if not isinstance(self.n_neighbors, Integral) or int(self.n_neighbors) < 1:
            raise ValueError(f"n_neighbors must be a positive whole number, not {self.n_neighbors!r}.")
        penalty = getattr(self, "penalty", 1.0)
        if not penalty > 0:
            raise ValueError(f"penalty must be positive, not {penalty!r}.")
        rows, numbers = self._training_data(X, y)
        self.model_ = Neighbours.fit(self._method, rows, numbers, len(self.classes_), [self.n_neighbors], [penalty])
        return self


class RLMCClassifier(_LocalClassifier):
    """Relative local mean: the nearest class mean, after describing each neighbour by its distances to the others.

    `n_neighbors` cases are taken from each class.
    """

    _method = "rlmc"


class LMCClassifier(_LocalClassifier):
    """Local mean: the class whose `n_neighbors` nearest cases have the nearest mean."""

    _method = "lmc"


class LPCClassifier(_LocalClassifier):
    """Local probability centres: the local mean, with less weight on cases that lie among another class."""

    _method = "lpc"


class KNNClassifier(_LocalClassifier):
    """The majority among the `n_neighbors` nearest cases. Of tied classes, the one with the nearest case wins."""

    _method = "knn"


class HKNNClassifier(_LocalClassifier):
    """Local hyperplanes: the class whose `n_neighbors` nearest cases span the nearest plane.

    `penalty` charges for moving along the plane away from their mean. A large one gives the local mean classifier.
    """

    _method = "hknn"

    def __init__(self, n_neighbors: int = 5, penalty: float = 1.0) -> None:
        self.n_neighbors = n_neighbors
        self.penalty = penalty


class _SupportVectorClassifier(_Classifier):
    kernel: str
    degree: int
    coef0: float
    scheme: str
    balanced: bool

    def _kernel(self, gamma: float) -> Kernel:
        return Kernel(self.kernel, 1.0 if self.kernel == "linear" else gamma, self.degree, self.coef0)

    def _fit_rows(self, rows: Floats, y: Indices, kernel: Kernel, cost: float) -> Self:
        machines = fit_machines(kernel(rows, rows), y, len(self.classes_), cost, self.scheme, self.balanced)
        self.model_, self.support_ = SupportVectors(rows, y, kernel, machines), machines.support
        return self


class SVMClassifier(_SupportVectorClassifier):
    """A support vector machine with a `linear`, `polynomial`, `rbf`, `sigmoid` or `precomputed` kernel.

    `scheme` is `ovo` (one against one), `ova` (one against all) or `ecoc` (error-correcting codes).
    `gamma=None` means 1 / (features x their variance). After fitting, `support_` lists the support vectors' rows.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 0.0,
        scheme: str = "ovo",
        balanced: bool = False,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.scheme, self.balanced = scheme, balanced

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on features, or on the square kernel matrix if the kernel is precomputed."""
        rows, numbers = self._training_data(X, y)
        if self.kernel != "precomputed":
            gamma = 1 / (rows.shape[1] * float(rows.var()) or 1) if self.gamma is None else self.gamma
            return self._fit_rows(rows, numbers, self._kernel(gamma), self.C)
        self.machines_ = fit_machines(rows, numbers, len(self.classes_), self.C, self.scheme, self.balanced)
        self.support_ = self.machines_.support
        return self

    def _scores(self, queries: Floats) -> Floats:
        if self.kernel == "precomputed":
            return self.machines_.scores(queries[:, self.support_])
        return super()._scores(queries)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


class SVMClassifierCV(_SupportVectorClassifier):
    """An SVM whose cost and width are chosen on a logarithmic grid by cross-validated accuracy.

    `cv` is whatever scikit-learn takes. After fitting, `best_params_` and `best_score_` are as in GridSearchCV,
    and `accuracies_` has a row for each cost, with NaN where a hopeless cell was dropped unless `exhaustive`.
    """

    def __init__(
        self,
        costs: Sequence[float] = PAPER_COSTS,
        gammas: Sequence[float] = PAPER_GAMMAS,
        *,
        cv: Any = 5,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        scheme: str = "ovo",
        balanced: bool = False,
        exhaustive: bool = False,
    ) -> None:
        self.costs, self.gammas, self.cv, self.exhaustive = costs, gammas, cv, exhaustive
        self.kernel, self.degree, self.coef0, self.scheme, self.balanced = kernel, degree, coef0, scheme, balanced

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search the grid, then fit the best cell on all the cases. `groups` goes to the splitter."""
        rows, numbers = self._training_data(X, y)
        splits = list(check_cv(self.cv, numbers, classifier=True).split(rows, numbers, groups))
        kernels = list(dict.fromkeys(map(self._kernel, self.gammas)))
        choice = search_grid(
            rows,
            numbers,
            splits,
            kernels,
            self.costs,
            scheme=self.scheme,
            balanced=self.balanced,
            exhaustive=self.exhaustive,
        )
        self.best_params_ = {"C": choice.cost, "gamma": choice.kernel.gamma}
        self.best_score_, self.accuracies_ = choice.accuracy, choice.accuracies
        return self._fit_rows(rows, numbers, choice.kernel, choice.cost)
