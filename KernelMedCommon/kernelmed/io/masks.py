"""Bringing a mask onto the grid of its image."""

from dataclasses import replace

import numpy as np

from kernelmed.errors import InputError
from kernelmed.image import Image

CLIPPED = "Part of the mask lies outside the image and was left out."


def align_mask(mask: Image, reference: Image, warnings: list[str] | None = None) -> Image:
    """`mask` on the grid of `reference`, matched in world coordinates, or pixel by pixel for 2D pictures."""
    if mask.is_colour and (mask.array == mask.array[..., :1]).all():
        mask = mask.grey()
    if mask.array.dtype.kind == "f":
        mask = mask.with_array(np.nan_to_num(mask.array))
    if not mask.array.any():
        raise InputError("The mask is empty.")
    if mask.same_grid(reference) or _matches_by_pixel(mask, reference):
        return reference.with_array(mask.array)
    if not (mask.spacing_known and reference.spacing_known) and mask.shape[0] == 1:
        raise InputError(
            "The mask is {mask[2]} x {mask[1]} pixels but the image is {image[2]} x {image[1]}.",
            mask=mask.shape,
            image=reference.shape,
        )
    return resample_mask(mask, reference, warnings)


def resample_mask(mask: Image, reference: Image, warnings: list[str] | None = None) -> Image:
    """`mask` on the grid of `reference`, in world coordinates."""
    aligned = mask.resampled_to(reference, order=0)
    if not aligned.array.any():
        raise InputError("The mask lies outside the image. Do they belong to the same scan?")
    if warnings is not None and is_clipped(mask, reference):
        warnings.append(CLIPPED)
    return aligned


def is_clipped(mask: Image, reference: Image) -> bool:
    """Whether any set voxel of `mask` lies outside the field of view of `reference`."""
    field = replace(reference, array=np.ones(reference.shape, np.uint8)).resampled_to(mask, order=0)
    return bool(mask.array[field.array == 0].any())


def _matches_by_pixel(mask: Image, reference: Image) -> bool:
    """Programs disagree on the spacing of a radiograph, so there equal size and direction are enough."""
    if mask.shape != reference.shape:
        return False
    if not (mask.spacing_known and reference.spacing_known):
        return True
    directions = [image.affine[:3, :2] / image.spacing[:0:-1] for image in (mask, reference)]
    same_start = np.allclose(mask.affine[:3, 3], reference.affine[:3, 3], atol=0.01)
    return mask.shape[0] == 1 and same_start and np.allclose(directions[0], directions[1], atol=1e-3)
