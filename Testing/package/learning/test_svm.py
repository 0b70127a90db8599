import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from kernelmed.learning import Kernel, cost_path_scores, estimators, fit_machines
from kernelmed.learning.estimators import SVMClassifier, SVMClassifierCV
from kernelmed.learning.svm import error_correcting_code


def problem(n_classes, count=240):
    rows, y = (
        make_classification(count, 8, n_informative=5, n_classes=n_classes, flip_y=0.1, weights=[0.15], random_state=1)
        if n_classes == 2
        else make_classification(count, 8, n_informative=5, n_classes=n_classes, random_state=1)
    )
    return StandardScaler().fit_transform(rows), y


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("kernel", ["linear", "polynomial", "rbf", "sigmoid"])
@pytest.mark.parametrize("balanced", [False, True])
def test_one_against_one_predicts_as_libsvm_does(kernel, n_classes, balanced):
    rows, y = problem(n_classes)
    shared = {"C": 3.0, "gamma": 0.05, "coef0": 0.5}
    peer = SVC(kernel=kernel.replace("nomial", ""), class_weight="balanced" if balanced else None, **shared)
    ours = SVMClassifier(kernel=kernel, balanced=balanced, **shared).fit(rows[:150], y[:150])
    assert (ours.predict(rows[150:]) == peer.fit(rows[:150], y[:150]).predict(rows[150:])).all()


def test_one_against_all_equals_scikit_learns():
    rows, y = problem(4)
    ours = SVMClassifier(gamma=0.1, scheme="ova").fit(rows[:150], y[:150]).decision_function(rows[150:])
    peer = OneVsRestClassifier(SVC(gamma=0.1)).fit(rows[:150], y[:150]).decision_function(rows[150:])
    np.testing.assert_allclose(ours, peer, atol=5e-3)


@pytest.mark.parametrize("n_classes", [4, 5, 7, 12])
def test_codes_survive_one_wrong_machine(n_classes):
    code = error_correcting_code(n_classes)
    differences = (code[:, None] != code).sum(axis=2) + 99 * np.eye(n_classes)
    assert differences.min() >= 3
    assert (np.ptp(code, axis=0) == 2).all()


def test_codes_decode_by_the_least_hinge_loss_of_separate_machines():
    rows, y = problem(4)
    code = error_correcting_code(4)
    values = np.array([SVC(gamma=0.1).fit(rows[:150], side[y[:150]]).decision_function(rows[150:]) for side in code.T])
    expected = -np.maximum(0, 1 - values.T[:, None] * code).mean(axis=2)
    ours = SVMClassifier(gamma=0.1, scheme="ecoc").fit(rows[:150], y[:150])
    np.testing.assert_allclose(ours.decision_function(rows[150:]), expected, atol=5e-3)


def test_a_precomputed_kernel_is_split_rightly_in_cross_validation():
    rows, y = problem(3)
    on_gram = cross_val_score(SVMClassifier(kernel="precomputed"), Kernel("rbf", 0.1)(rows, rows), y)
    np.testing.assert_allclose(on_gram, cross_val_score(SVC(gamma=0.1), rows, y))


def test_the_cost_path_equals_separate_fits_also_with_an_absent_class():
    rows, y = problem(3, 60)
    gram, costs = Kernel("rbf", 0.5)(rows, rows), [1e4, 0.1, 1e3, 1.0, 100.0]
    for cost, scores in zip(costs, cost_path_scores(gram[:40, :40], gram[40:, :40], y[:40] + 1, 4, costs), strict=True):
        machines = fit_machines(gram[:40, :40], y[:40] + 1, 4, cost)
        np.testing.assert_allclose(scores, machines.scores(gram[40:, machines.support]), atol=5e-3)
        assert (scores.argmin(axis=1) == 0).all()


def test_the_search_makes_grid_search_cvs_choice():
    rows, y = problem(3, 480)
    costs, gammas, folds = [0.125, 2.0, 32.0, 512.0], [2.0**-9, 2.0**-6, 2.0**-3, 1.0, 8.0], StratifiedKFold(3)
    peer = GridSearchCV(SVC(), {"C": costs, "gamma": gammas}, cv=folds).fit(rows, y)
    quick = SVMClassifierCV(costs, gammas, cv=folds).fit(rows, y)
    assert quick.best_params_ == peer.best_params_
    assert quick.best_score_ == pytest.approx(peer.best_score_)
    assert np.isnan(quick.accuracies_).any()
    full = SVMClassifierCV(costs, gammas, cv=folds, exhaustive=True).fit(rows, y)
    np.testing.assert_allclose(full.accuracies_.ravel(), peer.cv_results_["mean_test_score"], atol=0.005)


def test_the_search_hands_groups_to_its_splitter():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 3)
    rows, y = random.normal(size=(40, 5))[groups], random.integers(2, size=40)[groups]
    assert SVMClassifierCV([10.0], [1.0], cv=GroupKFold(4)).fit(rows, y, groups).best_score_ < 0.75


ESTIMATORS = [
    *(getattr(estimators, f"{name}Classifier")() for name in ("RLMC", "LMC", "LPC", "HKNN", "KNN", "SVM")),
    SVMClassifier(scheme="ecoc"),
    SVMClassifier(kernel="precomputed"),
    SVMClassifierCV((1.0, 10.0), (0.1, 1.0), cv=2),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_estimators_keep_scikit_learns_contract(estimator):
    check_estimator(estimator)


def test_an_estimator_is_tuned_in_a_pipeline():
    rows, y = problem(3)
    pipeline = make_pipeline(StandardScaler(), estimators.RLMCClassifier())
    search = GridSearchCV(pipeline, {"rlmcclassifier__n_neighbors": [1, 5]}).fit(rows, np.array(["a", "b", "c"])[y])
    assert search.best_score_ > 0.6
    assert set(search.predict(rows)) == {"a", "b", "c"}
