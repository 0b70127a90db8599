"""What a case consists of in the scene: its regions and its true pixel spacing."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import slicer

from kernelmed.errors import InputError
from kernelmed.image import Image
from kernelmed.io.masks import align_mask, resample_mask
from kernelmed.regions import ScaleSettings
from kernelmed.regions.boxes import world_box
from kernelmed.regions.region import Region
from KernelMedLib.nodes import findSegment, imageFromSegment, imageFromVolume, linearToWorld, segmentNames
from KernelMedLib.results import isResult

Scale = TypeVar("Scale", bound=ScaleSettings)

_SPACING_TAGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")


def regionsOf(node: Any, image: Image, segment: str | None, warnings: list[str]) -> list[Region] | Image | None:
    """The segments of a segmentation (or the one named), the values of a label map, a box, or None for no node."""
    if node is None:
        return None
    if not hasattr(node, "IsA"):
        raise InputError("Choose a segmentation, a label map or a box (ROI) as the regions.")
    if node.IsA("vtkMRMLSegmentationNode"):
        names = segmentNames(node)
        chosen = [findSegment(node, segment)] if segment else list(names)
        return [_segmentRegion(node, segmentId, names[segmentId], image, warnings) for segmentId in chosen]
    if node.IsA("vtkMRMLMarkupsROINode"):
        if not node.GetNumberOfDefinedControlPoints():
            raise InputError("The box '{name}' has not been placed.", name=node.GetName())
        if (toWorld := linearToWorld(node)) is None:
            raise InputError("The box '{name}' is under a warping transform. Harden it first.", name=node.GetName())
        matrix = toWorld @ slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix())
        return [world_box(node.GetName(), image, matrix[:3, 3], (matrix[:3, :3] * node.GetSize()).T, warnings)]
    if node.IsA("vtkMRMLScalarVolumeNode"):
        return align_mask(imageFromVolume(node, labels=True), image, warnings)
    raise InputError("Choose a segmentation, a label map or a box (ROI) as the regions.")


def _segmentRegion(segmentation: Any, segmentId: str, name: str, image: Image, warnings: list[str]) -> Region:
    mask = imageFromSegment(segmentation, segmentId)
    if mask is None:
        return Region.from_mask(name, np.zeros((1, 1, 1), bool))
    # Only the image around the segment is resampled to, so that many segments on a large volume stay quick.
    corners = image.to_index(mask.corners())
    reach = np.ceil(np.abs(image.to_index(mask.to_world(np.eye(3))) - corners[0]).sum(axis=0))
    low = np.floor(corners.min(axis=0) - reach).clip(0, np.subtract(image.shape, 1)).astype(int)
    high = np.ceil(corners.max(axis=0) + reach + 1).clip(low + 1, image.shape).astype(int)
    around = image.cropped(tuple(map(slice, low, high)))
    return Region.from_mask(name, resample_mask(mask, around, warnings).array, origin=tuple(low.tolist()))


def withTrueSpacing(volume: Any, settings: Scale) -> Scale:
    """The settings, with a radiograph's spacing as its DICOM tags give it: Slicer's loader often gives another.

    A spacing that the user has stated, here or in the Volumes module, stands.
    """
    if settings.spacing or settings.ignore_spacing or (header := _radiographHeader(volume)) is None:
        return settings
    from kernelmed.io.dicom_headers import pixel_spacing

    loaded = sorted(volume.GetSpacing()[:2])
    possible = [np.ones(2), *(np.ravel(header.get(keyword) or 0).astype(float)[:2] for keyword in _SPACING_TAGS)]
    if not any(np.allclose(loaded, np.sort(each), rtol=1e-4) for each in possible):
        return settings
    if (tagged := pixel_spacing(header)) is None:
        return settings if np.allclose(loaded, 1) else replace(settings, ignore_spacing=True)
    return replace(settings, spacing=tagged[1], row_spacing=None if tagged[0] == tagged[1] else tagged[0])


def _radiographHeader(volume: Any) -> Any:
    """The DICOM header of a single-slice volume, if its file is still there."""
    import pydicom
    from pydicom.errors import InvalidDicomError

    columns, rows, slices = volume.GetImageData().GetDimensions()
    storage, database = volume.GetStorageNode(), getattr(slicer, "dicomDatabase", None)
    files = [storage and storage.GetFileName()]
    if database and (instances := (volume.GetAttribute("DICOM.instanceUIDs") or "").split()):
        files.append(database.fileForInstance(instances[0]))
    for file in filter(None, files if slices == 1 else ()):
        try:
            header = pydicom.dcmread(Path(file), specific_tags=["Rows", "Columns", "NumberOfFrames", *_SPACING_TAGS])
        except (InvalidDicomError, OSError):
            continue
        # An enhanced file keeps its spacing elsewhere, and Slicer reads that rightly.
        enhanced = "NumberOfFrames" in header and not any(keyword in header for keyword in _SPACING_TAGS)
        if (header.get("Rows"), header.get("Columns")) == (rows, columns) and not enhanced:
            return header
    return None


def outlinesOf(volume: Any) -> Any:
    """The newest regions that were drawn on this volume or, if they do not say, loaded after it and before the next."""
    newest = lastVolume = None
    for node in slicer.mrmlScene.GetNodes():
        if isResult(node) or node.GetHideFromEditors():
            continue
        if node.IsA("vtkMRMLSegmentationNode"):
            drawnOn = node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()) or lastVolume
            newest = node if drawnOn is volume else newest
        elif node.IsA("vtkMRMLLabelMapVolumeNode") or node.IsA("vtkMRMLMarkupsROINode"):
            newest = node if lastVolume is volume else newest
        elif node.IsA("vtkMRMLScalarVolumeNode"):
            lastVolume = node
    return newest
