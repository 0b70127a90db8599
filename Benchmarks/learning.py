"""The six classifiers on the UCI tables, and the SVM's grid search against GridSearchCV."""

import time

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from harness import DATA, print_table, run_parts
from kernelmed.io.tables import read_table
from kernelmed.learning import METHODS, Cases, Protocol, evaluate, table_method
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


if __name__ == "__main__":
    run_parts({"uci": uci, "grid-search": grid_search}, __doc__)
