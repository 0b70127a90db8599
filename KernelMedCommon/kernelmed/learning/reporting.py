"""The validation section that every training report shares."""

import io
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from kernelmed.learning.arrays import Floats
from kernelmed.learning.metrics import figure
from kernelmed.report import Report
from kernelmed.report.pictures import class_colour

if TYPE_CHECKING:
    from kernelmed.learning.evaluation import Evaluation

_OVERALL = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "auc": "AUC"}
_MOST_CURVES = 12


def add_evaluation(report: Report, evaluation: "Evaluation", saved: str) -> None:
    """The comparison of all methods, then the saved one's figures by class and its confusion matrix."""
    figures, classes = evaluation.summary(), evaluation.cases.classes
    columns: list[tuple[str, str, str | None]] = [(title, name, None) for name, title in _OVERALL.items()]
    if len(classes) == 2:
        columns += [(name.capitalize(), name, classes[1]) for name in ("sensitivity", "specificity")]
    report.heading("Validation").text(evaluation.description)
    report.table(
        ["Method", *(title for title, _, _ in columns)],
        [
            [f"{method} (saved)" if method == saved else method, *(_cell(own, *column[1:]) for column in columns)]
            for method, own in figures.items()
        ],
    )
    report.text(
        "In percent: the mean, its standard deviation over repeats if there are any, and the 95% interval for this "
        "number of patients. "
        + (f"The positive class is {classes[1]}. " if len(classes) == 2 else "The AUC is the mean over classes. ")
        + "The method 'majority' always answers the largest class. Where intervals overlap widely, no method has "
        "been shown to be better, and the best of several is a little optimistic."
    )
    report.gallery(_charts(evaluation, saved))

    own, names = figures[saved], ("sensitivity", "specificity")
    report.heading(f"Each class, by {saved}").table(
        ["Class", "Cases", "Sensitivity", "Specificity", "AUC"],
        [
            [label, int(count), *(_cell(own, name, label) for name in names), f"{100 * own['class_auc'][label]:.1f}"]
            for label, count in zip(classes, np.bincount(evaluation.cases.y), strict=True)
        ],
    )
    report.heading("Confusion matrix").text("Cases of each true class by predicted class, averaged over repeats.")
    report.table(
        ["True class", *classes],
        [[label, *(f"{count:.1f}" for count in row)] for label, row in zip(classes, own["confusion"], strict=True)],
    )


def _cell(figures: dict[str, Any], name: str, label: str | None) -> str:
    value, (low, high), spread = figure(figures, name, label)
    deviation = "" if spread is None else f" \u00b1 {100 * spread:.1f}"
    return f"{100 * value:.1f}{deviation} ({100 * low:.0f}\u2013{100 * high:.0f})"


def _charts(evaluation: "Evaluation", saved: str) -> list[tuple[bytes, str]]:
    classes, methods = evaluation.cases.classes, list(evaluation.details)
    if len(classes) == 2:
        curves = [(method, evaluation.roc(method)) for method in methods]
        about, stated = f"ROC curves for {classes[1]}", f"The stated probability of {classes[1]}"
    else:
        curves = [(label, evaluation.roc(saved, label)) for label in classes]
        about, stated = f"ROC curves of {saved}, each class against the rest", "The stated probability of the answer"
    reliability = [(saved, evaluation.calibration_curve(saved))]
    return [
        (_comparison(evaluation), "Balanced accuracy and AUC with their 95% intervals."),
        (_curves(curves, "1 \u2212 specificity", "Sensitivity", "-"), f"{about}, averaged over folds."),
        (
            _curves(reliability, "Stated probability", "Observed frequency", "o-"),
            f"Calibration. {stated} against how often it came true; the diagonal is perfect.",
        ),
    ]


def _axes() -> Any:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(3.6, 3.6), dpi=150, layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _colour(index: int) -> Floats:
    return np.array(class_colour(index)) / 255


def _short(name: str) -> str:
    """A user's label as plain text: matplotlib reads dollars as mathematics and hides a leading underscore."""
    return " " + (name if len(name) <= 24 else name[:23] + "\u2026").replace("$", r"\$")


def _png(axes: Any) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        axes.figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def _curves(curves: Iterable[tuple[str, tuple[Floats, Floats]]], across: str, up: str, style: str) -> bytes:
    axes = _axes()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for index, (name, points) in enumerate(curves):
        axes.plot(*points, style, color=_colour(index), linewidth=1.3, label=_short(name) * (index < _MOST_CURVES))
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.legend(loc="lower right", fontsize=8, frameon=False)
    return _png(axes)


def _comparison(evaluation: "Evaluation") -> bytes:
    axes, figures = _axes(), evaluation.summary()
    for index, name in enumerate(("balanced_accuracy", "auc")):
        heights = np.arange(len(figures)) + 0.3 * index - 0.15
        low, high = np.array([own["intervals"][name] for own in figures.values()]).T
        axes.hlines(heights, low, high, color=_colour(index), linewidth=1.3)
        axes.plot([own[name] for own in figures.values()], heights, "o", color=_colour(index), label=_OVERALL[name])
    axes.set_yticks(range(len(figures)), list(map(_short, figures)))
    axes.invert_yaxis()
    axes.figure.legend(loc="outside upper center", ncols=2, fontsize=8, frameon=False)
    return _png(axes)
