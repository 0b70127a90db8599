"""Brain tissues, or numbered classes, by kernel fuzzy c-means."""

from typing import TYPE_CHECKING

from kernelmed.lazy import lazy_exports
from kernelmed.tissue.settings import SegmentSettings

if TYPE_CHECKING:
    from kernelmed.tissue.job import extract_brain, segment
    from kernelmed.tissue.result import Segmentation
    from kernelmed.tissue.volumes import Volumes, measure_volumes

__all__ = ["SegmentSettings", "Segmentation", "Volumes", "extract_brain", "measure_volumes", "segment"]

__getattr__ = lazy_exports(
    __name__,
    {"job": ("extract_brain", "segment"), "result": ("Segmentation",), "volumes": ("Volumes", "measure_volumes")},
)
