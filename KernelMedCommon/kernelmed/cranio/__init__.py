"""Head shape: measurements and craniosynostosis classes from a CT, a segment or a 3D photograph."""

from typing import TYPE_CHECKING

from kernelmed.cranio.settings import CranioSettings, TrainingSettings
from kernelmed.lazy import lazy_exports

if TYPE_CHECKING:
    from kernelmed.cranio.analysis import CranioResult, classify_head
    from kernelmed.cranio.model import ShapeModel, load_model
    from kernelmed.cranio.pose import PoseError
    from kernelmed.cranio.training import TrainingCase, TrainingResult, train_model

__all__ = [
    "CranioResult",
    "CranioSettings",
    "PoseError",
    "ShapeModel",
    "TrainingCase",
    "TrainingResult",
    "TrainingSettings",
    "classify_head",
    "load_model",
    "train_model",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "analysis": ("CranioResult", "classify_head"),
        "model": ("ShapeModel", "load_model"),
        "pose": ("PoseError",),
        "training": ("TrainingCase", "TrainingResult", "train_model"),
    },
)
