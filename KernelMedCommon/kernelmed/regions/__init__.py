"""From outlined regions to a validated classifier: features, training and classification."""

from typing import TYPE_CHECKING

from kernelmed.lazy import lazy_exports
from kernelmed.regions.settings import ColumnSettings, FeatureSettings, ScaleSettings, TrainSettings

if TYPE_CHECKING:
    from kernelmed.regions.classification import Classification, classify, classify_table
    from kernelmed.regions.features import RegionFeatures, extract_features
    from kernelmed.regions.model import RegionModel, load_model
    from kernelmed.regions.region import Region
    from kernelmed.regions.sources import read_regions
    from kernelmed.regions.training import Training, train
    from kernelmed.regions.training_set import TrainingSet, measure_cohort, read_training_table

__all__ = [
    "Classification", "ColumnSettings", "FeatureSettings", "Region", "RegionFeatures", "RegionModel", "ScaleSettings",
    "TrainSettings", "Training", "TrainingSet", "classify", "classify_table", "extract_features", "load_model",
    "measure_cohort", "read_regions", "read_training_table", "train",
]  # fmt: skip

# Imported on first use, so that the settings can be read without SciPy.
__getattr__ = lazy_exports(
    __name__,
    {
        "classification": ("Classification", "classify", "classify_table"),
        "features": ("RegionFeatures", "extract_features"),
        "model": ("RegionModel", "load_model"),
        "region": ("Region",),
        "sources": ("read_regions",),
        "training": ("Training", "train"),
        "training_set": ("TrainingSet", "measure_cohort", "read_training_table"),
    },
)
