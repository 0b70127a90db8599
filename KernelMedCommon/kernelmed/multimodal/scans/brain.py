"""The brain and its tissues, cut out of a T1, as registration and measurement need them."""

from dataclasses import dataclass

import numpy as np

from kernelmed.errors import InputError
from kernelmed.image import Image, bounding_box
from kernelmed.progress import Progress, silent
from kernelmed.tissue import QualityError, Segmentation, SegmentSettings, segment
from kernelmed.tissue.structures import values_of
from kernelmed.tissue.volumes import GREY

_MARGIN_MM = 12.0


@dataclass(frozen=True, eq=False)
class Brain:
    """The images are on the T1's voxels, turned upright and cropped."""

    found: Segmentation
    tissues: Image
    structures: Image | None  # None where the built-in prior does not fit

    @property
    def brain_ml(self) -> float:
        """Tissue and ventricles, which do not depend on how much CSF a stripping has left."""
        ventricles = values_of("lateral_ventricle", "third_ventricle", "fourth_ventricle")
        inside = self.tissues.array >= GREY
        if self.structures is not None:
            inside |= np.isin(self.structures.array, ventricles)
        return np.count_nonzero(inside) * self.tissues.voxel_volume / 1000

    def appearance(self) -> Image:
        """The T1, corrected for bias and zero outside the brain. It takes `segment_brain(corrected=True)`."""
        assert self.found.corrected is not None
        corrected, inside = self.found.corrected.resampled_to(self.tissues, order=0), self.tissues.array > 0
        darkest = min(float(np.percentile(corrected.array[inside][::7], 0.5)), 0.0)  # normalised scans go below zero
        return corrected.with_array(np.maximum(corrected.array - darkest, 0) * inside)


def segment_brain(t1: Image, progress: Progress = silent, *, corrected: bool = False, anatomy: bool = True) -> Brain:
    """From a T1 with or without its skull."""
    try:
        found = segment(t1, SegmentSettings(corrected=corrected, anatomy=anatomy), progress)
    except QualityError:
        raise
    except InputError as error:
        # Only the cause: the advice that follows it is about options that this job does not have.
        raise InputError(
            "{cause}. This needs a T1-weighted MRI of the whole brain, with its true voxel size.",
            cause=str(error).split(". ")[0].removesuffix("."),
        ) from error
    if found.contrast != "t1":
        raise InputError("The scan is not T1-weighted: its white matter is not brighter than its grey matter.")
    labels = found.labels.upright()
    box = bounding_box(labels.array > 0, round(_MARGIN_MM / labels.spacing.min()))

    def cut(image: Image) -> Image:
        part = image.upright().cropped(box)
        return part.with_array(np.ascontiguousarray(part.array))

    return Brain(found, cut(labels), found.structures and cut(found.structures))
