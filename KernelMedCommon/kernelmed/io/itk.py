"""The bridge to SimpleITK, which works in LPS."""

import re
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from kernelmed.image import Image

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def to_sitk(image: Image) -> sitk.Image:
    converted = _from_array(image.array)
    lps, spacing = LPS_TO_RAS @ image.affine, image.spacing[::-1]
    converted.SetOrigin(lps[:3, 3].tolist())
    converted.SetSpacing(spacing.tolist())
    converted.SetDirection((lps[:3, :3] / spacing).ravel().tolist())
    return converted


def from_sitk(image: sitk.Image) -> Image:
    array = sitk.GetArrayFromImage(image)
    return Image(array[np.newaxis] if image.GetDimension() == 2 else array, affine_of(image))


def affine_of(image: sitk.Image) -> NDArray[np.float64]:
    """The RAS affine of an image's first three axes."""
    dimension = image.GetDimension()
    spatial = min(dimension, 3)
    axes = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    lps = np.eye(4)
    lps[:spatial, :spatial] = axes[:spatial, :spatial]
    lps[:spatial, 3] = image.GetOrigin()[:spatial]
    return LPS_TO_RAS @ lps


def resample_array(
    array: NDArray[Any], to_source: NDArray[np.float64], shape: tuple[int, ...], order: int, outside: float
) -> NDArray[Any]:
    """`array` sampled on a grid of `shape`, whose (i, j, k) indices `to_source` maps to those of `array`."""
    source = _from_array(array)
    resampler = sitk.ResampleImageFilter()
    resampler.SetSize([int(size) for size in shape[::-1]])
    resampler.SetTransform(sitk.AffineTransform(to_source[:3, :3].ravel().tolist(), to_source[:3, 3].tolist()))
    resampler.SetDefaultPixelValue(float(outside))
    resampler.SetInterpolator(sitk.sitkLinear if order else sitk.sitkNearestNeighbor)
    if order:
        resampler.SetOutputPixelType(sitk.sitkVectorFloat32 if array.ndim == 4 else sitk.sitkFloat32)
    resampled = sitk.GetArrayFromImage(resampler.Execute(source))
    return resampled if order else resampled.astype(array.dtype, copy=False)


def cause_of(error: RuntimeError) -> str:
    """The last line of an ITK error, without its class name, address and quoted or absolute paths."""
    line = str(error).strip().splitlines()[-1]
    return re.sub(r'^.*(ERROR: |\(0x[0-9a-fA-F]+\): )|"[^"]*"|\S*[/\\]\S*', "", line).strip(" .:")


def _from_array(array: NDArray[Any]) -> sitk.Image:
    return sitk.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array, isVector=array.ndim == 4)
