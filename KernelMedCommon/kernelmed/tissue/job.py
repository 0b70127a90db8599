"""The segmentation job: images and settings in, a Segmentation out."""

from collections.abc import Sequence

import numpy as np

from kernelmed.errors import InputError
from kernelmed.image import Image
from kernelmed.io.masks import align_mask
from kernelmed.limits import check_voxels
from kernelmed.progress import Progress, part, silent
from kernelmed.tissue import checks
from kernelmed.tissue.classify import classify
from kernelmed.tissue.contrast import CLEAR, white_matter_brightness
from kernelmed.tissue.denoise import HALO
from kernelmed.tissue.extraction import find_brain, stripped_brain
from kernelmed.tissue.histogram import MAX_CHANNELS
from kernelmed.tissue.morphology import bounding_box
from kernelmed.tissue.result import Segmentation
from kernelmed.tissue.settings import SegmentSettings
from kernelmed.tissue.survey import Survey
from kernelmed.tissue.volumes import TISSUES, measure_volumes, numbered_classes

MOST_MISSING = 0.2  # the share of the region that may lack a value in some channel


def segment(
    image: Image,
    settings: SegmentSettings = SegmentSettings(),
    progress: Progress = silent,
    *,
    channels: Sequence[Image] = (),
    mask: Image | None = None,
) -> Segmentation:
    """Label CSF, grey and white matter, or numbered classes.

    `channels` are further images of the same head, registered to it. They and `mask` may be on other grids.
    Without a mask the brain is found automatically, or the image is recognised as already stripped.
    """
    progress(0.0, "Preparing")
    check_voxels(image.shape, "The image")
    if len(channels) >= MAX_CHANNELS:
        raise InputError("At most {limit} channels can be combined, the image included.", limit=MAX_CHANNELS)
    image = image.grey()
    # Working upright makes the result the same however the file orders its axes.
    grid = image.upright()
    warnings: list[str] = []
    given = [grid, *(_on_grid(channel.grey(), grid) for channel in channels)]
    arrays = [each.finite().array for each in given]
    for array in arrays:
        if array.min() == array.max():
            raise InputError("The image is blank: every voxel has the value {value:g}.", value=array.flat[0])
        if not settings.plain:
            checks.refuse_ct(array)

    searching = mask is None and not settings.plain
    if mask is not None:
        region, inside = "mask", _mask_on(grid, align_mask(mask, image, warnings))
    elif settings.plain:
        region, inside = "whole", np.ones(grid.shape, bool)
    else:
        region, inside = _find_region(arrays, grid, settings, part(progress, 0.02, 0.5))
    inside = _without_missing(inside, given, arrays, settings, warnings)
    if not settings.plain:
        warnings += checks.coverage_warnings(inside, grid.spacing)

    box = bounding_box(inside, HALO)
    inside = np.ascontiguousarray(inside[box])
    crops = [np.array(array[box], np.float32, order="C") for array in arrays]
    offsets = [_remove_negative_offset(crop) if settings.corrects_bias or not settings.plain else 0.0 for crop in crops]
    survey = Survey(inside, grid.spacing)
    found = classify(crops, inside, survey, settings, part(progress, 0.5 if searching else 0.05, 0.95))
    del crops

    def on_input_grid(array: np.ndarray) -> Image:
        return grid.with_array(array).resampled_to(image, order=0)

    def spread(values: np.ndarray) -> np.ndarray:
        full = np.zeros(grid.shape, values.dtype)
        full[box][inside] = values
        return full

    labels = spread(found.labels)
    names = TISSUES if settings.names_tissues else numbered_classes(settings.classes)
    volumes = measure_volumes(grid.with_array(labels), names)
    if region == "extracted" and found.contrast != "t1":
        raise _no_t1()
    if settings.names_tissues and found.contrast:
        classes = survey.values(labels[box]).astype(int) - 1
        checks.check_tissues(classes, found.lead, survey, found.contrast, region, settings.contrast)
    if found.contrast in ("t2", "pd"):
        warnings.append(f"The tissues were named for {found.contrast.upper()} contrast. A T1 separates them better.")

    progress(0.95, "Making the maps")
    memberships = corrected = bias_field = None
    if settings.memberships:
        maps = (spread(found.histogram.per_voxel(row)) for row in found.memberships.astype(np.float32))
        memberships = dict(zip(names, map(on_input_grid, maps), strict=True))
    if settings.corrected or settings.bias_field:
        corner = tuple(side.start for side in box)
        gain = found.field.on_grid(grid.shape, corner) if found.field else np.ones(grid.shape, np.float32)
        bias_field = on_input_grid(gain) if settings.bias_field else None
        if settings.corrected:
            corrected = on_input_grid((arrays[0].astype(np.float32) - offsets[0]) / gain + offsets[0])
    progress(1.0, "Done")
    return Segmentation(
        image=image,
        labels=on_input_grid(labels),
        volumes=volumes,
        settings=settings,
        warnings=warnings,
        region=region,
        contrast=found.contrast,
        noise=found.noise,
        kernel_width=found.kernel_width,
        memberships=memberships,
        corrected=corrected,
        bias_field=bias_field,
    )


def extract_brain(image: Image, progress: Progress = silent) -> Image:
    """The mask, 0 and 1, of the brain and its CSF in a head T1. Raises unless its tissues look like a brain's."""
    labels = segment(image, progress=progress).labels
    return labels.with_array((labels.array != 0).view(np.uint8))


def _on_grid(channel: Image, grid: Image) -> Image:
    """The channel on the grid, with NaN where it does not reach."""
    placed = channel.resampled_to(grid, outside=np.nan)
    if placed.array.dtype.kind == "f" and np.isnan(placed.array).all():
        raise InputError("A channel lies outside the image. Register them to each other first.")
    return placed


def _mask_on(grid: Image, mask: Image) -> np.ndarray:
    array = mask.grey().oriented_like(grid.affine).array
    # A mask of probabilities, or one that was interpolated, ends where it falls to half.
    return array > array.max() / 2 if array.dtype.kind == "f" and 0 < array.max() <= 1.5 else array != 0


def _find_region(
    arrays: list[np.ndarray], grid: Image, settings: SegmentSettings, progress: Progress
) -> tuple[str, np.ndarray]:
    """The brain, from a channel that is stripped or else from the first that is a head T1."""
    if min(grid.shape) == 1 or not grid.spacing_known:
        raise InputError(
            "A brain cannot be found in a single slice or a picture. Give a mask, or choose plain clustering."
        )
    checks.refuse_wrong_field_of_view(grid.spacing * grid.shape)

    def checked(brain: np.ndarray) -> np.ndarray:
        extent = grid.spacing * brain[bounding_box(brain)].shape if brain.any() else np.zeros(3)
        checks.refuse_wrong_size(np.count_nonzero(brain) * grid.voxel_volume / 1000, extent)
        return brain

    for array in arrays:
        if (brain := stripped_brain(array, grid.spacing)) is not None:
            return "stripped", checked(brain)
    failure = _no_t1()
    candidates = arrays[1:] if settings.contrast in ("t2", "pd") else arrays
    for position, array in enumerate(candidates):
        try:
            brain = find_brain(
                array, grid.spacing, part(progress, position / len(candidates), (position + 1) / len(candidates))
            )
            box = bounding_box(checked(brain))
        except InputError as error:
            failure = error
            continue
        crop = np.array(array[box], np.float32, order="C")
        _remove_negative_offset(crop)
        if white_matter_brightness(crop, Survey(brain[box], grid.spacing)) > -CLEAR / 2:
            return "extracted", brain
    raise failure


def _no_t1() -> InputError:
    return InputError(
        "No brain with T1 contrast was found. For a T2 or PD image of a head, give a brain mask, "
        "or a T1 as a further channel."
    )


def _without_missing(
    inside: np.ndarray, given: list[Image], filled: list[np.ndarray], settings: SegmentSettings, warnings: list[str]
) -> np.ndarray:
    """The region less the voxels at which a channel has no value."""
    incomplete = [each.array for each, array in zip(given, filled, strict=True) if each.array is not array]
    if not incomplete:
        return inside
    valid = inside & np.logical_and.reduce([np.isfinite(array) for array in incomplete])
    missing = np.count_nonzero(inside) - np.count_nonzero(valid)
    share = missing / np.count_nonzero(inside)
    if share == 1 or (share > MOST_MISSING and not settings.plain):
        raise InputError("{share:.0%} of the region has no value: it is NaN, or outside a channel.", share=share)
    if missing:
        warnings.append(f"{missing:,} voxels ({share:.1%}) were left out: they are NaN, or outside a channel.")
    return valid


def _remove_negative_offset(crop: np.ndarray) -> float:
    """Put the darkest level of a normalised image back at zero, as a gain presumes. Returns that level."""
    offset = min(float(np.quantile(crop[::4, ::4, ::4], 0.005)), 0.0)
    if offset:
        crop -= offset
    return offset
