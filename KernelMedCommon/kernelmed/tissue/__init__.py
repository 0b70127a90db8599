"""Brain tissues, or numbered classes, by kernel fuzzy c-means."""

import importlib
from typing import TYPE_CHECKING, Any

from kernelmed.tissue.settings import SegmentSettings

if TYPE_CHECKING:
    from kernelmed.tissue.job import extract_brain, segment
    from kernelmed.tissue.result import Segmentation
    from kernelmed.tissue.volumes import Volumes, measure_volumes

__all__ = ["SegmentSettings", "Segmentation", "Volumes", "extract_brain", "measure_volumes", "segment"]

_HOMES = {
    "extract_brain": "job",
    "segment": "job",
    "Segmentation": "result",
    "Volumes": "volumes",
    "measure_volumes": "volumes",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that --help and Slicer's start-up can read the settings without SciPy.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
