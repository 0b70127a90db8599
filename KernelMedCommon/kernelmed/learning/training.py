"""Tuning and fitting the six classifiers on a feature table, in a fold or on a whole cohort."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelmed.errors import InputError
from kernelmed.learning.arrays import Floats, Indices
from kernelmed.learning.calibration import Calibration
from kernelmed.learning.classifier import METHODS, Classifier, SupportVectors, columns_by_name
from kernelmed.learning.evaluation import Method, Prediction
from kernelmed.learning.folds import Cases, Fold, Protocol, stratified_folds
from kernelmed.learning.kernels import KERNELS, Kernel
from kernelmed.learning.local import Neighbours
from kernelmed.learning.novelty import Novelty
from kernelmed.learning.scaling import Scaling
from kernelmed.learning.search import PAPER_COSTS, PAPER_GAMMAS, search_grid
from kernelmed.learning.svm import SCHEMES, TOLERANCE, cost_path_scores, fit_machines
from kernelmed.learning.tuning import CRITERIA, choose, tune
from kernelmed.progress import Progress, silent

GRIDS = ("compact", "paper")
MAX_FEATURES = 5000
SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 30)
PENALTIES = (0.1, 1.0, 10.0, 100.0)
_COSTS = (0.5, 2.0, 8.0, 32.0, 128.0)
_WIDTHS = (1 / 64, 1 / 16, 1 / 4, 1.0, 4.0)
# An SVM costs the square of its cases. So in a large cohort the grid first runs a heat, solved roughly on one part of
# the training cases and scored on the others, and only its best cells go through the inner folds.
SHORTLIST_FROM_CASES = 1000
_HEAT_PARTS, _HEAT_TOLERANCE, _SHORTLIST = 3, 0.1, 4
_THREADS_FROM_FEATURES = 500  # on a narrower table, further BLAS threads only spin


@dataclass(frozen=True)
class ClassifierSettings:
    """How the classifiers are tuned. The SVM's `paper` grid is 11 costs by 10 widths, chosen by accuracy."""

    kernel: str = "rbf"
    scheme: str = "ovo"
    criterion: str = "log_loss"
    balanced: bool = False
    tame_outliers: bool = False
    grid: str = "compact"

    def __post_init__(self) -> None:
        for value, choices in (
            (self.kernel, KERNELS),
            (self.scheme, SCHEMES),
            (self.criterion, CRITERIA),
            (self.grid, GRIDS),
        ):
            _check_choice(value, choices)


def _check_choice(value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError("{value} is not one of {choices}.", value=value, choices=", ".join(choices))


@dataclass(frozen=True)
class _Fitted:
    scaling: Scaling
    model: Neighbours | SupportVectors
    calibration: Calibration
    parameters: dict[str, Any]


@dataclass
class _SharedSplit:
    """What the methods on one table have in common in one split: the scaling, and the held-out rows' neighbours."""

    scaling: Scaling
    found: Sequence[Indices] = ()

    def scores(self, model: Neighbours | SupportVectors, held_out: Floats) -> Floats:
        queries = self.scaling(held_out)
        if isinstance(model, SupportVectors) or model.method == "knn":
            return model.scores(queries)
        self.found = self.found or model.nearest_by_class(queries, max(SIZES))
        return model.scores(queries, self.found)


def _shared(features: Floats, fold: Fold, train: Indices, settings: ClassifierSettings) -> _SharedSplit:
    # The memo keeps both arrays alive, so that their ids cannot pass to others.
    key = (_SharedSplit, id(features), id(train), settings.tame_outliers)
    if key not in fold.memo:
        fold.memo[key] = features, train, _SharedSplit(Scaling.fit(features[train], settings.tame_outliers))
    shared: _SharedSplit = fold.memo[key][-1]
    return shared


def table_method(name: str, features: Floats, settings: ClassifierSettings | None = None) -> Method:
    """One of `METHODS` on a table with a row for each case, ready for `evaluate`. NaN marks a missing value."""
    table, chosen = _checked(name, features), settings or ClassifierSettings()

    def method(fold: Fold) -> Prediction:
        fitted = _fit(name, table, fold, chosen)
        scores = _shared(table, fold, fold.train, chosen).scores(fitted.model, table[fold.test])[0]
        return Prediction(fitted.calibration.probabilities(scores), fitted.parameters)

    return method


def train_classifier(
    name: str,
    features: Floats,
    feature_names: Sequence[str],
    cases: Cases,
    protocol: Protocol | None = None,
    settings: ClassifierSettings | None = None,
    progress: Progress = silent,
) -> Classifier:
    """Tune and fit on every case, exactly as `table_method` does inside a fold."""
    from threadpoolctl import threadpool_limits

    table, settings = _checked(name, features), settings or ClassifierSettings()
    if table.shape[1] != len(feature_names):
        raise InputError(
            "There are {columns} features but {names} names.", columns=table.shape[1], names=len(feature_names)
        )
    columns_by_name(feature_names, feature_names)
    fold = (protocol or Protocol()).whole(cases, lambda: progress(0.5, "Fitting the model"))
    with threadpool_limits(1 if table.shape[1] < _THREADS_FROM_FEATURES else None, "blas"):
        fitted = _fit(name, table, fold, settings)
        novelty = Novelty.fit(table, cases.groups, settings.tame_outliers)
    names = tuple(feature_names)
    return Classifier(
        name, cases.classes, names, fitted.parameters, fitted.scaling, fitted.model, fitted.calibration, novelty
    )


def _checked(name: str, features: Floats) -> Floats:
    _check_choice(name, METHODS)
    table = np.asarray(features, dtype=float)
    if table.ndim != 2 or not 0 < table.shape[1] <= MAX_FEATURES:
        raise InputError("Training needs a table with 1 to {limit} features.", limit=MAX_FEATURES)
    if (np.abs(table[np.isfinite(table)]) > 1e50).any():
        raise InputError("A feature has a value beyond 1e50. Leave a missing value empty.")
    return table


def _fit(name: str, features: Floats, fold: Fold, settings: ClassifierSettings) -> _Fitted:
    if len(features) != len(fold.y):
        raise InputError(
            "There are {rows} rows of features but {labels} labels.", rows=len(features), labels=len(fold.y)
        )
    return _fit_svm(features, fold, settings) if name == "svm" else _fit_local(name, features, fold, settings)


def _fit_local(name: str, features: Floats, fold: Fold, settings: ClassifierSettings) -> _Fitted:
    penalties = PENALTIES if name == "hknn" else (1.0,)

    def score(train: Indices, test: Indices) -> Floats:
        shared = _shared(features, fold, train, settings)
        model = Neighbours.fit(name, shared.scaling(features[train]), fold.y[train], fold.n_classes, SIZES, penalties)
        return shared.scores(model, features[test])

    tuned = tune(fold, score, settings.criterion, settings.balanced)
    size, penalty = list(itertools.product(SIZES, penalties))[tuned.best]
    scaling = _shared(features, fold, fold.train, settings).scaling
    model = Neighbours.fit(name, scaling(features[fold.train]), fold.y[fold.train], fold.n_classes, [size], [penalty])
    parameters = {"neighbours": size, "penalty": penalty} if name == "hknn" else {"neighbours": size}
    return _Fitted(scaling, model, tuned.calibration, parameters)


def _svm_grid(settings: ClassifierSettings, n_features: int) -> tuple[list[Kernel], Sequence[float]]:
    """Kernels and costs to try. Compact widths are per feature, so one grid suits tables of any width."""
    paper = settings.grid == "paper"
    if settings.kernel == "linear":
        return [Kernel("linear", 1 / n_features)], PAPER_COSTS if paper else (1 / 32, 1 / 8, *_COSTS)
    if settings.kernel == "polynomial":
        # Large widths would raise the kernel's values so far that the solver stalls.
        kernels = [Kernel("polynomial", width / n_features, degree, 1.0) for degree in (2, 3) for width in _WIDTHS[:4]]
        return kernels, PAPER_COSTS if paper else _COSTS
    gammas = PAPER_GAMMAS if paper else [width / n_features for width in _WIDTHS]
    offsets = (-1.0, 0.0) if settings.kernel == "sigmoid" else (0.0,)
    kernels = [Kernel(settings.kernel, gamma, offset=offset) for offset in offsets for gamma in gammas]
    return kernels, PAPER_COSTS if paper else _COSTS


def _fit_svm(features: Floats, fold: Fold, settings: ClassifierSettings) -> _Fitted:
    kernels, costs = _svm_grid(settings, features.shape[1])
    scheme, balanced = settings.scheme, settings.balanced
    if settings.grid == "paper":
        choice = search_grid(
            lambda train: _shared(features, fold, train, settings).scaling(features),
            fold.y,
            fold.inner,
            kernels,
            costs,
            scheme=scheme,
            balanced=balanced,
            check=fold.check,
        )
        kernels, costs = [choice.kernel], [choice.cost]

    def score(train: Indices, test: Indices, tolerance: float = TOLERANCE) -> Floats:
        scaling = _shared(features, fold, train, settings).scaling
        train = train[np.argsort(fold.y[train], kind="stable")]
        # The solver keeps its kernel in single precision anyway, and the exponential is then five times as fast.
        rows, queries = (scaling(features[each]).astype(np.float32) for each in (train, test))
        bases, y = [kernels[0].base(each, rows) for each in (rows, queries)], fold.y[train]
        paths = []
        for kernel, own in itertools.groupby(cells, key=lambda cell: cell[0]):
            fold.check()
            (gram, gram_test), path = map(kernel.from_base, bases), [cost for _, cost in own]
            paths.append(
                cost_path_scores(
                    gram.astype(float), gram_test, y, fold.n_classes, path, scheme, balanced, [tolerance] * len(path)
                )
            )
        return np.concatenate(paths)

    cells = list(itertools.product(kernels, costs))
    if len(fold.train) > SHORTLIST_FROM_CASES and len(cells) > _SHORTLIST:
        train, test = stratified_folds(fold.cases, fold.train, _HEAT_PARTS, fold.seed)[0][::-1]
        merits = choose(score(train, test, _HEAT_TOLERANCE), fold.y[test], settings.criterion, balanced).merits
        cells = [cells[number] for number in np.sort(np.argsort(-merits, kind="stable")[:_SHORTLIST])]
    tuned = tune(fold, score, settings.criterion, balanced)
    kernel, cost = cells[tuned.best]
    scaling = _shared(features, fold, fold.train, settings).scaling
    rows, y = scaling(features[fold.train]), fold.y[fold.train]
    single = rows.astype(np.float32)
    machines = fit_machines(kernel(single, single), y, fold.n_classes, cost, scheme, balanced)
    parameters = {"cost": cost, "scheme": scheme, "kernel": kernel.to_record()}
    return _Fitted(scaling, SupportVectors(rows, y, kernel, machines), tuned.calibration, parameters)
