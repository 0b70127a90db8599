"""Refusing a brain whose volumes would be wrong: in thick slices, cut off by the scan, or an infant's."""

import numpy as np

from kernelmed.image import Image
from kernelmed.tissue.errors import QualityError

THICK_SLICE_MM, THICKEST_SLICE_MM = 4.05, 5.05
GRAZED_MM2 = 1500.0  # more than the brain stem with its CSF
LARGEST_CUT_MM2 = 4000.0  # of tissue: a cap of about 20 mL
YOUNGEST_MONTHS = 24
LARGEST_INFANT_ML = 1400.0  # above this, an infant's age in the header is an anonymiser's


def refuse_thick_slices(grid: Image) -> None:
    if min(grid.shape) > 1 and grid.spacing.max() > THICKEST_SLICE_MM:
        raise QualityError(
            "The slices are {mm:.1f} mm apart, and above 5 mm the volumes are wrong. Use a 3D T1.",
            mm=grid.spacing.max(),
        )


def refuse_infant(region: Image) -> None:
    months = region.source.age_months if region.source else None
    if months and months < YOUNGEST_MONTHS and region.array.sum() * region.voxel_volume < 1000 * LARGEST_INFANT_ML:
        raise QualityError(
            "By its DICOM header the patient is under two years old. Until then white matter is not myelinated, "
            "and cannot be told from grey matter."
        )


def refuse_cut_brain(tissue: Image) -> None:
    if _largest_section(tissue) > LARGEST_CUT_MM2:
        raise QualityError("The scan does not cover the whole brain, so its volumes would be wrong.")


def coverage_warnings(region: Image) -> list[str]:
    warnings = []
    if _largest_section(region) > GRAZED_MM2:
        warnings.append("The brain is cut by the edge of the image. The volumes are those of the part within it.")
    if min(region.shape) > 1 and (mm := region.spacing.max()) > THICK_SLICE_MM:
        warnings.append(f"Slices are {mm:.1f} mm apart. Compare the volumes only with scans of the same protocol.")
    return warnings


def _largest_section(mask: Image) -> float:
    """With a face of the image, in square mm."""
    if min(mask.shape) == 1:
        return 0.0
    return max(
        np.count_nonzero(np.moveaxis(mask.array, axis, 0)[end]) * mask.voxel_volume / float(mask.spacing[axis])
        for axis in range(3)
        for end in (0, -1)
    )
