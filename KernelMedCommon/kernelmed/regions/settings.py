"""The settings of the features, train and classify jobs."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from kernelmed.errors import InputError
from kernelmed.settings import Settings, setting

Method = Literal["rlmc", "lmc", "lpc", "hknn", "knn", "svm"]
PRESET_METHODS = {"bone": "rlmc", "cell": "svm"}


@dataclass(frozen=True)
class ScaleSettings(Settings):
    """What the user knows about the pixel size of one image."""

    spacing: float | None = setting(None, "The pixel size in mm, in place of the file's.", minimum=1e-6)
    row_spacing: float | None = setting(
        None, "The distance between rows in mm, if pixels are not square.", minimum=1e-6
    )
    slice_spacing: float | None = setting(
        None, "The distance between slices in mm, in place of the file's.", minimum=1e-6
    )
    ignore_spacing: bool = setting(False, "Measure in pixels even if the spacing is known.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.row_spacing and not self.spacing:
            raise InputError("The distance between rows goes with the spacing. State both.")

    def scale_values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(ScaleSettings)}


@dataclass(frozen=True)
class FeatureSettings(ScaleSettings):
    """How regions are measured."""

    preset: Literal["bone", "cell"] = setting(
        "bone", "bone: a region and a ring around it. cell: nucleus and cytoplasm."
    )
    resolution: float | None = setting(
        None,
        "The pixel size in mm at which texture is measured, or 0 for the image's own. "
        "Default for bone: 0.5 in 2D and 1 in 3D; with unknown spacing, large regions are reduced to 64 pixels across.",
        minimum=0,
    )
    bins: int = setting(32, "Grey levels for texture, spread over each region's range.", minimum=2, maximum=255)
    bin_width: float | None = setting(None, "Use grey levels of this width instead, as for CT.", minimum=1e-9)
    ring_width: float = setting(0.5, "The ring's width, as a share of the region's radius.", minimum=0.05, maximum=3)
    by_slice: bool = setting(False, "In a volume, average the texture of the slices, as suits thick ones.")


@dataclass(frozen=True)
class ColumnSettings(Settings):
    """The roles of a table's columns."""

    id: str | None = setting(None, "The column that names the cases. Default: id.")
    label: str | None = setting(None, "The column of classes. Default: label.")
    group: str | None = setting(None, "The column of patients, each of whom stays in one fold. Default: group.")
    group_pattern: str | None = setting(
        None, "A regular expression for the part of that column that names the patient."
    )
    ignore: tuple[str, ...] = setting((), "Columns that are not features.")
    size: tuple[str, ...] = setting((), "The columns for the size-alone control, if they are not found by name.")


@dataclass(frozen=True)
class TrainSettings(Settings):
    """Which classifiers are compared, and how."""

    methods: tuple[Method, ...] = setting(
        (), "A classifier to compare; repeat for more. The first is saved. Default: all, saving the preset's own.",
        option="method",
    )  # fmt: skip
    repeats: int = setting(5, "Repeats of the cross-validation.", minimum=1, maximum=100)
    folds: int = setting(5, "Folds of the cross-validation, or 0 to leave one patient out at a time.", minimum=0)
    inner_folds: int = setting(5, "Folds for tuning, inside each training fold.", minimum=0)
    seed: int = setting(0, "Seed of the folds.", minimum=0)
    positive: str | None = setting(
        None, "Of two classes, the one to draw the ROC curve for. Default: the last by name."
    )
    balanced: bool = setting(False, "Treat the classes as equally likely, whatever their numbers in the cohort.")
    tame_outliers: bool = setting(True, "Draw in the long tails of features before scaling them.")
    kernel: Literal["rbf", "linear", "polynomial", "sigmoid"] = setting("rbf", "The SVM's kernel.")
    scheme: Literal["ovo", "ova", "ecoc"] = setting(
        "ovo", "The SVM with several classes: one against one, one against all, or error-correcting codes."
    )
    grid: Literal["compact", "paper"] = setting("compact", "The SVM's search: 5 by 5, or the paper's slower 11 by 10.")
