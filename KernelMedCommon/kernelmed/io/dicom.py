"""DICOM series as volumes, with each slice placed by its own position."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from numpy.typing import NDArray

from kernelmed.errors import InputError
from kernelmed.image import Image
from kernelmed.io.dicom_headers import Slice, describe, find_series, seconds_after_injection, tracer_of
from kernelmed.io.frames import Frames
from kernelmed.io.itk import LPS_TO_RAS
from kernelmed.limits import check_voxels
from kernelmed.threads import thread_map

_SAME_PLACE = 0.01  # mm
_EVEN = 0.05  # share of the slice step by which rounded positions may miss a regular grid


def list_series(path: str | os.PathLike[str]) -> dict[str, str]:
    """A description of each series in a folder, under the name that chooses it."""
    return {key: describe(stack) for key, stack in find_series(Path(path)).items()}


def read_dicom(path: Path, series: str | None = None) -> Frames:
    stack = _choose(find_series(path), series, path)
    header = stack[0].header
    check_voxels([len(stack), header.Rows, header.Columns], path.name)
    if int(header.get("NumberOfFrames") or 1) > 1 and stack[0].position is None:
        raise InputError("The frames of {name} have no positions, so they do not make a volume.", name=path.name)
    if "MOSAIC" in (header.get("ImageType") or ()):
        raise InputError("{name} is a mosaic series. Convert it to NIfTI first.", name=path.name)
    volumes = _split_frames(stack)
    pixels = _read_pixels(stack)
    images = [_assemble(volume, np.stack([pixels.pop(each) for each in volume])) for volume in volumes]
    starts = [seconds_after_injection(volume[0].header) for volume in volumes]
    durations = [float(volume[0].header.get("ActualFrameDuration") or 0) / 1000 for volume in volumes]
    known = [start for start in starts if start is not None]
    if len(set(known)) == len(volumes) and all(durations):
        return Frames(images, known, durations, tracer_of(header))
    return Frames(images, tracer=tracer_of(header))


def _choose(found: dict[str, list[Slice]], series: str | None, path: Path) -> list[Slice]:
    if not found:
        if path.is_dir():
            raise InputError("The folder {name} holds no DICOM images.", name=path.name)
        raise InputError(
            "{name} is not an image in a known format (NRRD, NIfTI, MHA, DICOM, PNG, JPEG, TIFF).", name=path.name
        )
    wanted = "" if series is None else str(series).strip().casefold()
    if wanted in found:
        return found[wanted]
    matching = [
        stack
        for stack in found.values()
        if wanted in ("", str(stack[0].header.get("SeriesDescription", "")).strip().casefold())
    ]
    if len(matching) == 1:
        return matching[0]
    listing = "".join(f"\n  {key}: {describe(stack)}" for key, stack in found.items())
    if matching:
        raise InputError(
            "The folder holds several series. Choose one by its number, with --series:{listing}", listing=listing
        )
    raise InputError("The folder has no series '{series}'. It holds:{listing}", series=series, listing=listing)


def _split_frames(stack: list[Slice]) -> list[list[Slice]]:
    """Each volume's slices in spatial order. Slices at one place belong to successive volumes."""
    if len(stack) == 1:
        return [stack]
    heights = _positions(stack) @ np.cross(*stack[0].directions)
    order = np.argsort(heights, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE) + 1)
    if len({len(place) for place in places}) > 1:
        raise InputError(
            "Some slice positions occur more often than others: the series is incomplete or mixes two scans."
        )
    in_time = [sorted((stack[index] for index in place), key=_time_order) for place in places]
    return [list(volume) for volume in zip(*in_time, strict=True)]


def _time_order(each: Slice) -> tuple[float, int]:
    return float(each.header.get("FrameReferenceTime") or 0), each.number


def _positions(stack: list[Slice]) -> NDArray[np.float64]:
    return np.array([np.zeros(3) if each.position is None else each.position for each in stack])


def _read_pixels(stack: list[Slice]) -> dict[Slice, NDArray[Any]]:
    by_file = defaultdict(list)
    for each in stack:
        by_file[each.path].append(each)
    decoded = thread_map(_decode, by_file.values())
    return {
        each: frame
        for slices, frames in zip(by_file.values(), decoded, strict=True)
        for each, frame in zip(slices, frames, strict=True)
    }


def _decode(slices: list[Slice]) -> list[NDArray[Any]]:
    """The given frames of one file, in the scanner's units."""
    path, header = slices[0].path, slices[0].header
    syntax = header.file_meta.get("TransferSyntaxUID")
    try:
        if syntax and not syntax.is_compressed and header.PhotometricInterpretation == "MONOCHROME2":
            stored = pydicom.pixels.pixel_array(header).reshape(-1, header.Rows, header.Columns)
            del header.PixelData
            return [_rescaled(stored[each.frame], *each.rescale) for each in slices]
        # GDCM is Slicer's own decoder: it unpacks, rescales and inverts MONOCHROME1.
        frames = sitk.GetArrayFromImage(sitk.ReadImage(os.fspath(path), imageIO="GDCMImageIO"))
    except (RuntimeError, ValueError, AttributeError):
        raise InputError(
            "The pixels of {name} ({syntax}) cannot be decoded. Export it again without compression.",
            name=path.name,
            syntax=syntax.name if syntax else "no transfer syntax",
        ) from None
    if len({each.rescale for each in slices}) > 1:
        raise InputError(
            "{name} is compressed and scales each frame differently. Export it without compression.", name=path.name
        )
    return [frames[each.frame] for each in slices]


def _rescaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    if (slope, intercept) == (1, 0):
        return stored
    scaled = stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)
    if slope.is_integer() and intercept.is_integer() and np.abs(scaled).max() < 2**15:
        return scaled.astype(np.int16)
    return scaled


def _assemble(volume: list[Slice], array: NDArray[Any]) -> Image:
    first, positions = volume[0], _positions(volume)
    row_step, column_step = first.spacing or (1.0, 1.0)
    lps = np.eye(4)
    lps[:3, 0], lps[:3, 1], lps[:3, 3] = first.directions[0] * column_step, first.directions[1] * row_step, positions[0]
    if len(volume) == 1:
        lps[:3, 2] = np.cross(*first.directions)
        return Image(array, LPS_TO_RAS @ lps, first.spacing is not None)
    span = positions[-1] - positions[0]
    length = float(np.linalg.norm(span))
    along = (positions - positions[0]) @ span / length
    if np.abs(positions - positions[0] - np.outer(along / length, span)).max() > max(row_step, column_step) / 2:
        raise InputError("The slices of this series do not lie along one line.")
    regular = np.linspace(0, length, len(volume))
    if np.abs(along - regular).max() > _EVEN * regular[1]:
        _refuse_missing_slices(np.diff(along), np.abs(np.diff([each.number for each in volume])))
        regular = np.linspace(0, length, round(length / np.quantile(np.diff(along), 0.25)) + 1)
        check_voxels([len(regular), *array.shape[1:]], "The evenly spaced series")
        array = _interpolate_slices(array, np.interp(regular, along, np.arange(len(along))))
    lps[:3, 2] = span / (len(regular) - 1)
    return Image(array, LPS_TO_RAS @ lps, first.spacing is not None)


def _refuse_missing_slices(gaps: NDArray[np.float64], number_steps: NDArray[np.int64]) -> None:
    """A protocol that changes its step keeps the new one, and counts on; a lost file leaves one wide gap."""
    beside = np.pad(gaps, 1)
    alone = gaps > 1.5 * np.maximum(beside[:-2], beside[2:])
    skipped = (gaps > 1.5 * gaps.min()) & (number_steps > np.median(number_steps))
    if (wide := np.flatnonzero(alone | skipped)).size:
        raise InputError(
            "Slices are missing: after slice {index} comes a gap of {gap:.1f} mm; the usual step is {step:.1f} mm.",
            index=wide[0] + 1,
            gap=gaps[wide[0]],
            step=np.quantile(gaps, 0.5, method="lower"),
        )


def _interpolate_slices(array: NDArray[Any], indices: NDArray[np.float64]) -> NDArray[np.float32]:
    even = np.empty((len(indices), *array.shape[1:]), np.float32)
    for target, index in zip(even, indices, strict=True):
        below = min(int(index), len(array) - 2)
        share = np.float32(index - below)
        target[...] = array[below] * (1 - share) + array[below + 1] * share
    return even
