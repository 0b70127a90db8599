"""The multimodal classifier: accuracy on OASIS-1 and on planted data, and the speed of its nested search."""

import itertools
import time

import numpy as np
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from harness import DATA, print_table, run_parts
from kernelmed.io.tables import Table, read_table
from kernelmed.learning import Fold, Protocol, choose
from kernelmed.learning.arrays import Floats, Split, two_class_scores
from kernelmed.learning.metrics import pair_auc
from kernelmed.multimodal.classifier.fusion import Search, fit_rules
from kernelmed.multimodal.classifier.hypergraph import laplacian
from kernelmed.multimodal.classifier.selection import TOLERANCE
from kernelmed.multimodal.classifier.settings import TrainSettings
from kernelmed.multimodal.classifier.splits import PreparedSplit
from kernelmed.multimodal.planted import planted_cohort
from kernelmed.multimodal.tables.region_tables import table_of
from kernelmed.multimodal.tables.study import Study, read_study
from kernelmed.multimodal.training import MultimodalTraining, search_of, train

OASIS = DATA / "ad" / "oasis1"
PIPELINES = {"ants": OASIS / "antsThickness.csv", "antsxnet": OASIS / "antsxnetThickness.csv"}


def show(title: str, training: MultimodalTraining) -> None:
    patients = training.model.classes[1]
    rows = [
        [
            name,
            own["accuracy"],
            own["sensitivity"][patients],
            own["specificity"][patients],
            own["auc"],
            own["spread"]["auc"] if own["spread"] else None,
            own["pooled_auc"],
        ]
        for name, own in training.evaluation.summary().items()
    ]
    columns = ["method", "accuracy", "sensitivity", "specificity", "AUC", "its SD", "pooled AUC"]
    print_table(f"{title}. {training.evaluation.description}", columns, rows)
    print("\nMost often selected:", ", ".join(list(training.selection)[:6]))


def oasis_labels(seed: int | None = None) -> Table:
    """The rated subjects aged 60 and over, their ratings shuffled if there is a seed."""
    table = read_table(OASIS / "oasis.csv")
    rated = (table.numbers("Age") >= 60) & np.isfinite(table.numbers("CDR"))
    ids, ratings = np.array(table.text("Subject"))[rated], table.numbers("CDR")[rated]
    ratings = ratings if seed is None else np.random.default_rng(seed).permutation(ratings)
    return table_of([{"id": name, "label": rating} for name, rating in zip(ids, ratings, strict=True)])


def oasis() -> None:
    show("OASIS-1, CDR above 0", train(PIPELINES, oasis_labels(), TrainSettings(negative=("0",))))
    settings = TrainSettings(negative=("0",), positive=("1", "2"))
    show("OASIS-1, CDR of 1 or more", train(PIPELINES, oasis_labels(), settings))


def shuffled() -> None:
    settings = TrainSettings(negative=("0",), repeats=1)
    runs = [train(PIPELINES, oasis_labels(seed), settings).evaluation.summary() for seed in range(10)]
    rows = [[name, *(np.mean([run[name][key] for run in runs]) for key in ("accuracy", "auc"))] for name in runs[0]]
    print_table("OASIS-1 with shuffled labels, mean of 10 shuffles", ["method", "accuracy", "AUC"], rows)


def planted() -> None:
    cohort = planted_cohort()
    training = train(cohort.tables, cohort.labels)
    show("Planted", training)
    found = len(set(list(training.selection)[: len(cohort.affected)]) & set(cohort.affected))
    print(f"Of the {len(cohort.affected)} most often selected regions, {found} were planted.")


def plain_selection(quadratic: Floats, linear: Floats, lipschitz: float, sparsity: float) -> Floats:
    """Accelerated proximal gradient for one point of the grid, with the product's stopping rule."""
    penalty = sparsity * np.linalg.norm(linear, axis=0).max()
    weights, ahead, age = np.zeros_like(linear), np.zeros_like(linear), 0
    for iteration in itertools.count(1):
        moved = ahead - ((quadratic @ ahead[:, :, None])[:, :, 0] - linear) / lipschitz
        moved *= 1 - penalty / np.maximum(lipschitz * np.linalg.norm(moved, axis=0), penalty)
        age = 0 if np.vdot(ahead - moved, moved - weights) > 0 else age + 1
        weights, ahead = moved, moved + age / (age + 3) * (moved - weights)
        if iteration % 8 == 0:
            norms = np.linalg.norm(weights, axis=0)
            gradient = (quadratic @ weights[:, :, None])[:, :, 0] - linear + penalty * weights / (norms + 1e-30)
            if (np.linalg.norm(gradient, axis=0) / penalty - (norms == 0)).max() <= TOLERANCE:
                break
    return norms > 0


def plain_decisions(study: Study, split: Split, search: Search, only: int | None = None) -> Floats:
    """The hypergraph method by one solve for each (mu, k, lambda) and one SVC for each of its kernel weights."""
    own = PreparedSplit.of(study.values, study.terms, study.cases.y, split, search.cost)
    grid, y, decisions = search.grid, np.sign(own.bounds), []
    mixes, numbers = grid.mixes(len(own.train)), itertools.count()
    for mu, neighbours in grid.smoothings:
        quadratic = np.array([x.T @ (np.eye(len(y)) + 2 * mu * laplacian(x, neighbours)) @ x for x in own.train])
        lipschitz = np.linalg.eigvalsh(quadratic).max()
        for sparsity in grid.sparsities:
            if not (wanted := [mix for mix in mixes if next(numbers) == only or only is None]):
                continue
            kept = plain_selection(quadratic, y @ own.train, lipschitz, sparsity)
            grams = [rows[:, :, kept] @ own.train[:, :, kept].transpose(0, 2, 1) for rows in (own.train, own.test)]
            for mix in wanted:
                gram, gram_test = (np.tensordot(mix, each, 1) for each in grams)
                machine = SVC(C=search.cost / kept.sum(), kernel="precomputed", class_weight="balanced").fit(gram, y)
                decisions.append(machine.decision_function(gram_test))
    return np.array(decisions)


def plain_probabilities(study: Study, fold: Fold, search: Search) -> Floats:
    held_out = np.hstack([plain_decisions(study, split, search) for split in fold.inner])
    y = np.concatenate([fold.y[test] for _, test in fold.inner])
    tuned = choose(two_class_scores(held_out), y, search.criterion)
    decisions = plain_decisions(study, (fold.train, fold.test), search, tuned.best)[0]
    return tuned.calibration.probabilities(two_class_scores(decisions))


def speed() -> None:
    cohort, settings = planted_cohort(), TrainSettings()
    study, search = read_study(cohort.tables, cohort.labels, settings), search_of(settings)
    folds = list(Protocol(10, 1, 10).outer(study.cases))[:3]

    def ours(fold: Fold) -> Floats:
        rule = fit_rules(study.values, study.terms, fold, search)[0]
        return rule.probabilities(study.values[fold.test].reshape(len(fold.test), -1), study.terms[fold.test])

    seconds, answers = [], []
    with threadpool_limits(1):
        ours(folds[0])
        for run in (lambda fold: plain_probabilities(study, fold, search), ours):
            start = time.process_time()
            answers.append(np.vstack([run(fold) for fold in folds]))
            seconds.append((time.process_time() - start) * 100 / len(folds))
    alike = f"{np.sum(answers[0].argmax(axis=1) == answers[1].argmax(axis=1))} of {len(answers[0])}"
    print_table(
        "103 subjects, 93 regions, 10 x 10 x 10 folds: CPU seconds on one core, extrapolated from three outer folds",
        ["plain, hypergraph only", "KernelMed, all methods", "ratio", "same class", "largest probability gap"],
        [[*seconds, seconds[0] / seconds[1], alike, np.abs(answers[0] - answers[1]).max()]],
    )


def _one_fold(study: Study, search: Search, inner_folds: int = 10) -> tuple[float, list[dict], list[float]]:
    """The CPU seconds of one outer fold of ten, and each method's choice and held-out AUC."""
    fold = next(Protocol(10, 1, inner_folds).outer(study.cases))
    with threadpool_limits(1):
        start = time.process_time()
        rules = fit_rules(study.values, study.terms, fold, search)
        seconds = time.process_time() - start
    flat, ill = study.values[fold.test].reshape(len(fold.test), -1), fold.y[fold.test] == 1
    chances = [rule.probabilities(flat, study.terms[fold.test])[:, 1] for rule in rules]
    return seconds, [rule.parameters for rule in rules], [pair_auc(own[ill], own[~ill]) for own in chances]


def _abide() -> tuple[list, TrainSettings]:
    folder = DATA / "ad" / "abide1"
    tables = [
        (kind, folder / f"{side}.aparc_table_{kind}.tsv") for kind in ("thickness", "area") for side in ("lh", "rh")
    ]
    return [tables, folder / "phenotypes.csv"], TrainSettings(id="FILE_ID", label="DX_GROUP", negative=("2",))


def shortlist() -> None:
    cohort, (abide, on_abide), rows = planted_cohort(subjects=1030, effect=0.4), _abide(), []
    studies = {"planted, 1,030": read_study(cohort.tables, cohort.labels, TrainSettings())}
    for name, study in (studies | {"ABIDE I, 1,035": read_study(*abide, on_abide)}).items():
        short, full = (_one_fold(study, search_of(TrainSettings(shortlist=count))) for count in (8, 1000))
        alike = sum(one == other for one, other in zip(short[1], full[1], strict=True))
        gap = np.abs(np.subtract(short[2], full[2])).max()
        rows.append([name, full[0], short[0], full[0] / short[0], f"{alike} of {len(short[1])}", gap])
    columns = ["subjects", "every candidate", "shortlist", "ratio", "same choice", "largest gap in AUC"]
    print_table("One outer fold of the default search, CPU seconds on one core", columns, rows)


if __name__ == "__main__":
    run_parts(
        {
            "oasis": oasis,
            "shuffled": shuffled,
            "planted": planted,
            "speed": speed,
            "shortlist": shortlist,
        },
        __doc__,
    )
