"""Refusing what is no brain MRI, and results that have plainly failed."""

import numpy as np

from kernelmed.errors import InputError
from kernelmed.tissue.survey import Survey
from kernelmed.tissue.volumes import TISSUES, class_title

BRAIN_ML = (400.0, 2600.0)  # from most of a small child's brain to one stretched to a template
WIDEST_BRAIN_MM = 260.0
FIELD_OF_VIEW_MM = (40.0, 1000.0)
# The shares of CSF, grey and white matter that a whole brain can have, severe atrophy included.
WHOLE_BRAIN_SHARES = ((0.02, 0.5), (0.2, 0.7), (0.12, 0.65))
ANY_REGION_SHARES = ((0.005, 0.9),) * 3
THICKEST_WHITE_MM = 20.0  # twice its volume over its surface: 6 to 9 mm in brains, which are folded
CUT_SECTION_MM2 = 1500.0  # more than the brain stem with its CSF


def refuse_ct(array: np.ndarray) -> None:
    sample = array[::4, ::4, ::4]
    body = sample[sample > -500]
    has_air = np.mean(np.abs(sample + 1000.0) < 50) > 0.01
    if has_air and body.size and np.mean(np.abs(body - 20.0) < 150) > 0.4:
        raise InputError("The image is a CT: its values are Hounsfield units. Brain tissues need an MRI.")


def refuse_noise(values: np.ndarray, survey: Survey) -> None:
    """Neighbouring samples of anatomy are alike: in brains their correlation is above 0.5."""
    pairs = [survey.neighbours(values - values.mean(), axis) for axis in range(3)]
    likeness = [np.mean(first * second, dtype=float) for first, second in pairs if len(first) > 50]
    if not likeness:
        raise InputError("The mask is too small or too thin to tell tissues apart.")
    if max(likeness) <= 0.2 * values.var():
        raise InputError("The image shows no anatomy in the region to segment, only noise or an even grey.")


def refuse_wrong_field_of_view(extent_mm: np.ndarray) -> None:
    if extent_mm.min() < FIELD_OF_VIEW_MM[0] or extent_mm.max() > FIELD_OF_VIEW_MM[1] or extent_mm.prod() > 600.0**3:
        raise InputError(
            "The image measures {size} mm, which does not fit a head. Check its voxel spacing, give a mask, "
            "or choose plain clustering.",
            size=" x ".join(f"{side:.4g}" for side in extent_mm[::-1]),
        )


def refuse_wrong_size(volume_ml: float, extent_mm: np.ndarray) -> None:
    if not BRAIN_ML[0] <= volume_ml <= BRAIN_ML[1] or extent_mm.max() > WIDEST_BRAIN_MM:
        raise InputError(
            "No brain was found: the likeliest region holds {volume:.0f} mL and is {length:.0f} mm long. If this is "
            "a T1-weighted head MRI, check its voxel spacing or give a brain mask.",
            volume=volume_ml,
            length=extent_mm.max(),
        )


def check_tissues(classes: np.ndarray, survey: Survey, contrast: str, found: bool, volume_ml: float) -> None:
    """`classes` holds 0, 1 or 2 for each sample. A region that we `found` must prove to be a brain."""
    shares = np.bincount(classes, minlength=3) / len(classes)
    whole_brain = volume_ml >= BRAIN_ML[0]
    for name, share, (low, high) in zip(
        TISSUES, shares, WHOLE_BRAIN_SHARES if found else ANY_REGION_SHARES, strict=True
    ):
        if not low <= share <= high:
            raise InputError(
                "Clustering failed: {tissue} would be {share:.0%} of the region, which no brain shows.",
                tissue=class_title(name),
                share=share,
            )
    if contrast == "pd" and shares[0] > 1 / 3:
        raise InputError("CSF cannot be told from grey matter in this PD image. Give a T1 or T2 beside it.")
    if not whole_brain:
        return
    outer, inner = (np.bincount(classes[shell], minlength=3) / shell.sum() for shell in survey.shells)
    gain = inner - outer
    if gain[2] < max(gain[1], 0.1 if found else 0.0):
        raise InputError(
            "The classes do not lie as in a brain, with white matter beneath the cortex. This happens with FLAIR, "
            "PET, CT, infants and other body parts, and with a mask that takes in skull or scalp."
        )
    if found and _thickness(classes == 2, survey) > THICKEST_WHITE_MM:
        raise InputError("The region found has no folded white matter, so this does not look like a brain MRI.")


def _thickness(part: np.ndarray, survey: Survey) -> float:
    """Twice the volume over the surface. Lines in any direction cross a surface equally often."""
    crossings = [
        np.count_nonzero(np.not_equal(*survey.neighbours(part, axis))) / step
        for axis, step in enumerate(survey.step_mm)
    ]
    return float(np.count_nonzero(part) / max(np.mean(crossings), 1e-9))


def coverage_warnings(mask: np.ndarray, spacing: np.ndarray) -> list[str]:
    warnings = []
    sections = [
        np.count_nonzero(np.moveaxis(mask, axis, 0)[end]) * np.prod(spacing) / spacing[axis]
        for axis in range(3)
        for end in (0, -1)
    ]
    if min(mask.shape) > 1 and max(sections) > CUT_SECTION_MM2:
        warnings.append("The brain is cut by the edge of the image. The volumes are those of the part within it.")
    if min(mask.shape) > 1 and spacing.max() > 4.05:
        warnings.append(f"Slices are {spacing.max():.1f} mm apart. Above 4 mm, tissues mix and volumes are unreliable.")
    return warnings
