"""From MRI and PET, or region tables, to a validated classifier and the regions behind it."""

from typing import TYPE_CHECKING

from kernelmed.lazy import lazy_exports
from kernelmed.multimodal.features_settings import FeatureSettings
from kernelmed.multimodal.model_settings import ClassifySettings, TrainSettings

if TYPE_CHECKING:
    from kernelmed.multimodal.atlas import Atlas, read_atlas, read_regions
    from kernelmed.multimodal.classification import Classification, classify
    from kernelmed.multimodal.download import download_atlas
    from kernelmed.multimodal.features import extract_features
    from kernelmed.multimodal.features_result import Features
    from kernelmed.multimodal.model import Model, load_model
    from kernelmed.multimodal.parcellation import Parcellation
    from kernelmed.multimodal.scan_classification import ScanClassification, classify_features, classify_scans
    from kernelmed.multimodal.training import Training, train

__all__ = [
    "Atlas", "Classification", "ClassifySettings", "FeatureSettings", "Features", "Model", "Parcellation",
    "ScanClassification", "TrainSettings", "Training", "classify", "classify_features", "classify_scans",
    "download_atlas", "extract_features", "load_model", "read_atlas", "read_regions", "train",
]  # fmt: skip

__getattr__ = lazy_exports(
    __name__,
    {
        "atlas": ("Atlas", "read_atlas", "read_regions"),
        "classification": ("Classification", "classify"),
        "download": ("download_atlas",),
        "features": ("extract_features",),
        "features_result": ("Features",),
        "model": ("Model", "load_model"),
        "parcellation": ("Parcellation",),
        "scan_classification": ("ScanClassification", "classify_features", "classify_scans"),
        "training": ("Training", "train"),
    },
)
