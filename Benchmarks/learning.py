"""The six classifiers on the UCI tables, the SVM's grid search, and how often the 95% intervals cover the truth."""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import expit, ndtri
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from harness import DATA, print_table, run_measured, run_parts, write_feature_table
from kernelmed.io.tables import read_table
from kernelmed.learning import METHODS, Cases, Protocol, evaluate, metrics, table_method, train_classifier
from kernelmed.learning.estimators import SVMClassifierCV
from kernelmed.learning.search import PAPER_COSTS, PAPER_GAMMAS


def uci() -> None:
    rows = []
    for name in ("sonar", "ionosphere", "wine", "ecoli", "haberman"):
        table = read_table(DATA / "regions" / "uci" / f"{name}.csv", header_optional=True)
        features = np.column_stack([table.numbers(column) for column in table.columns[:-1]])
        methods = {method: table_method(method, features) for method in METHODS}
        figures = evaluate(Cases.from_labels(table.text(table.columns[-1])), methods, Protocol(5, 5, 5)).summary()
        rows.append([name, *(100 - 100 * own["accuracy"] for own in figures.values())])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    print_table("Error in percent, 5 x 5-fold nested cross-validation", ["table", *METHODS, "majority"], rows)


def grid_search() -> None:
    table = read_table(DATA / "regions" / "herlev" / "features.csv")
    features = StandardScaler().fit_transform(np.column_stack([table.numbers(name) for name in table.columns[1:-1]]))
    rows = []
    for seed in range(3):
        folds = StratifiedKFold(5, shuffle=True, random_state=seed)
        searches = (GridSearchCV(SVC(), {"C": PAPER_COSTS, "gamma": PAPER_GAMMAS}, cv=folds), SVMClassifierCV(cv=folds))
        seconds, choices = [], []
        for search in searches:
            with threadpool_limits(1):
                start = time.process_time()
                search.fit(features, table.text("Class"))
                seconds.append(time.process_time() - start)
            choices.append("C {C:g}, gamma {gamma:g}".format(**search.best_params_) + f": {search.best_score_:.4f}")
        rows.append([seed, *seconds, seconds[0] / seconds[1], *choices])
    print_table(
        "The 11 x 10 grid on Herlev, 5-fold, CPU seconds on one core",
        ["folds' seed", "GridSearchCV", "KernelMed", "ratio", "its choice", "our choice"],
        rows,
    )


def large_table() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.csv")
        write_feature_table(table, 5000, 100)
        options = ["--repeats", 1, "--folds", 2, "--inner-folds", 2, "-o", Path(folder, "out")]
        measured = run_measured([sys.executable, "-m", "kernelmed", "region", "train", table, *options])
    print_table("region train on 5,000 rows of 100 features, 2 by 2 folds", ["seconds", "peak MB"], [measured[:2]])


def _simulated(count: int, positives: int, auc: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Ten normal features, shifted so that the best possible rule has this AUC."""
    y = (np.arange(count) < positives) * 1
    return random.normal(size=(count, 10)) + y[:, None] * np.sqrt(2 / 10) * ndtri(auc), y


def _centroid_rule(features: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Linear discriminant analysis with a unit covariance, which is cheap enough to simulate by the thousand."""
    well, ill = features[y == 0].mean(axis=0), features[y == 1].mean(axis=0)
    chances = expit((queries - (well + ill) / 2) @ (ill - well) + np.log(y.mean() / (1 - y.mean())))
    return np.column_stack([1 - chances, chances])


def _covered(method: str, count: int, positives: int, auc: float, seed: int) -> list[tuple[bool, float, float]]:
    """For AUC, accuracy and balanced accuracy in one study: whether the truth is covered, the width, and the error."""
    random = np.random.default_rng([count, positives, seed])
    (features, y), (new, new_y) = (_simulated(count * times, positives * times, auc, random) for times in (1, 40))
    cases, protocol = Cases.from_labels(y), Protocol(seed=seed)
    if method == "centroid":
        fresh = _centroid_rule(features, y, new)
        shape = (protocol.repeats, count)
        chances, fold_of = np.empty((*shape, 2)), np.empty(shape, dtype=int)
        for fold in protocol.outer(cases):
            chances[fold.repeat, fold.test] = _centroid_rule(features[fold.train], y[fold.train], features[fold.test])
            fold_of[fold.repeat, fold.test] = fold.number
        found = metrics.figures(chances, cases, fold_of)
    else:
        names = [f"f{column}" for column in range(features.shape[1])]
        fresh = train_classifier(method, features, names, cases, protocol).classify(new, names).probabilities
        found = evaluate(cases, {method: table_method(method, features)}, protocol).summary()[method]
    right = fresh.argmax(axis=1) == new_y
    truth = {
        "auc": metrics.pair_auc(fresh[new_y == 1, 1], fresh[new_y == 0, 1]),
        "accuracy": right.mean(),
        "balanced_accuracy": (right[new_y == 1].mean() + right[new_y == 0].mean()) / 2,
    }
    bounds = found["intervals"]
    return [
        (bounds[name][0] <= true <= bounds[name][1], np.ptp(bounds[name]), abs(found[name] - true))
        for name, true in truth.items()
    ]


def _coverage(method: str, designs: list[tuple[int, int]], studies: int) -> None:
    rows = []
    for (count, positives), auc in itertools.product(designs, (0.5, 0.85)):
        found = np.array([_covered(method, count, positives, auc, seed) for seed in range(studies)])
        covered, widths = 100 * found[..., 0].mean(axis=0), found[..., 1].mean(axis=0)
        needed = 2 * np.quantile(found[..., 2], 0.95, axis=0)
        cells = [f"{a:.1f}% ({b:.2f} / {c:.2f})" for a, b, c in zip(covered, widths, needed, strict=True)]
        rows.append([f"{count - positives} + {positives}", auc, *cells])
    print_table(
        f"{studies} studies a row, 5 x 5-fold, by {method}: how often the interval covers the final model's score on "
        "new cases (its mean width / the least fixed width that would cover 95%)",
        ["cases", "best AUC", "AUC", "accuracy", "balanced accuracy"],
        rows,
    )


def intervals() -> None:
    _coverage("centroid", [(60, 30), (60, 3), (200, 10)], 1000)


def intervals_nested() -> None:
    _coverage("knn", [(60, 30)], 200)


if __name__ == "__main__":
    run_parts(
        {
            "uci": uci,
            "grid-search": grid_search,
            "large-table": large_table,
            "intervals": intervals,
            "intervals-nested": intervals_nested,
        },
        __doc__,
    )
