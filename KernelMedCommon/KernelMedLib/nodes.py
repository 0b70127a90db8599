"""Nodes to arrays and back. Images cross in world coordinates, as copies."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray
from vtkmodules.util import numpy_support

from kernelmed.errors import InputError
from kernelmed.image import Image
from kernelmed.io.formats import PICTURE_SUFFIXES
from kernelmed.io.masks import resample_mask
from kernelmed.io.tables import Table, table_from_cells
from kernelmed.limits import check_voxels


def requireNode(node: Any, className: str, message: str) -> None:
    if not hasattr(node, "IsA") or not node.IsA(className):
        raise InputError(message)


def linearToWorld(node: Any) -> NDArray[np.float64] | None:
    """The matrix of the node's parent transforms, or None if they bend space."""
    parent = node.GetParentTransformNode()
    if parent is None:
        return np.eye(4)
    if not parent.IsTransformToWorldLinear():
        return None
    matrix = vtk.vtkMatrix4x4()
    parent.GetMatrixTransformToWorld(matrix)
    return np.asarray(slicer.util.arrayFromVTKMatrix(matrix))


def imageFromVolume(volume: Any, labels: bool = False) -> Image:
    """A scalar or colour volume, or with `labels` a label map, where the user sees it.

    Under a nonlinear transform, such as the one that corrects gantry tilt, the image is resampled to a new grid.
    """
    requireNode(volume, "vtkMRMLScalarVolumeNode", "Choose a volume.")
    data, name = volume.GetImageData(), volume.GetName()
    if bool(volume.IsA("vtkMRMLLabelMapVolumeNode")) and not labels:
        raise InputError("{name} is a label map, not a scan.", name=name)
    if data is None or data.GetPointData().GetScalars() is None or not data.GetNumberOfPoints():
        raise InputError("{name} holds no image.", name=name)
    components = data.GetNumberOfScalarComponents()
    if components not in (1, 3, 4) or volume.IsA("vtkMRMLDiffusionWeightedVolumeNode"):
        raise InputError(
            "{name} has {count} values in each voxel. Choose a single volume.", name=name, count=components
        )
    check_voxels([*data.GetDimensions(), components], name)
    toWorld, toRas = linearToWorld(volume), vtk.vtkMatrix4x4()
    if toWorld is None:
        data, toWorld, bending = vtk.vtkImageData(), np.eye(4), vtk.vtkGeneralTransform()
        volume.GetParentTransformNode().GetTransformToWorld(bending)
        slicer.vtkMRMLVolumeNode.GetTransformedImageData(volume, bending, data, toRas)
    else:
        volume.GetIJKToRASMatrix(toRas)
    array = _voxels(data)
    return Image(
        (array[..., :3] if components > 1 else array).copy(),
        toWorld @ slicer.util.arrayFromVTKMatrix(toRas) @ _extentOffset(data),
        spacing_known=isSpacingKnown(volume),
    )


def isSpacingKnown(volume: Any) -> bool:
    """Slicer takes a picture's spacing from its dpi, which says nothing about the size of the anatomy."""
    storage = volume.GetStorageNode()
    isPicture = Path((storage and storage.GetFileName()) or "").suffix.lower() in PICTURE_SUFFIXES
    return not isPicture and not volume.GetAttribute("KernelMed.spacingUnknown")


def writeVolume(volume: Any, image: Image) -> None:
    """Copy the image into the node, taking its affine as the node's own, before any parent transform."""
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(image.affine))
    volume.SetAndObserveImageData(imageDataOf(image.array))
    if not image.spacing_known:
        volume.SetAttribute("KernelMed.spacingUnknown", "1")


def addVolume(image: Image, name: str) -> Any:
    """A new scalar or colour volume, such as a sample."""
    className = "vtkMRMLVectorVolumeNode" if image.is_colour else "vtkMRMLScalarVolumeNode"
    volume = slicer.mrmlScene.AddNewNodeByClass(className, slicer.mrmlScene.GenerateUniqueName(name))
    writeVolume(volume, image)
    volume.CreateDefaultDisplayNodes()
    return volume


def imageDataOf(array: NDArray[Any], data: Any = None) -> Any:
    """A copy of the array in new or given VTK image data."""
    if array.dtype == bool or array.dtype == np.int64:
        array = array.astype(np.uint8 if array.dtype == bool else np.int32)
    data = vtk.vtkImageData() if data is None else data
    data.SetDimensions(array.shape[2::-1])
    scalars = numpy_support.numpy_to_vtk(np.ascontiguousarray(array).reshape(-1, *array.shape[3:]), deep=True)
    data.GetPointData().SetScalars(scalars)
    return data


def segmentNames(segmentation: Any) -> dict[str, str]:
    """Each segment's name, by ID. Names can repeat."""
    requireNode(segmentation, "vtkMRMLSegmentationNode", "Choose a segmentation.")
    segments = segmentation.GetSegmentation()
    return {segmentId: segments.GetSegment(segmentId).GetName() for segmentId in segments.GetSegmentIDs()}


def findSegment(segmentation: Any, segment: str | None = None) -> str:
    """The ID of the segment with this ID or name, or of the only segment."""
    names = segmentNames(segmentation)
    if segment in names:
        return str(segment)
    matching = [segmentId for segmentId, name in names.items() if not segment or name == segment]
    if len(matching) != 1:
        raise InputError(
            "Choose one segment of {name}. It has: {listed}.",
            name=segmentation.GetName(),
            listed=", ".join(names.values()) or "none",
        )
    return matching[0]


def imageFromSegment(segmentation: Any, segmentId: str, world: bool = True) -> Image | None:
    """One segment as zeros and ones on the segmentation's own grid, cropped to it. None if it is empty.

    Segments are read one at a time, because a merged label map loses their overlaps.
    """
    segments = segmentation.GetSegmentation()
    segment, toWorld = segments.GetSegment(segmentId), linearToWorld(segmentation) if world else np.eye(4)
    data = segment.GetRepresentation("Binary labelmap")
    converted = data is None
    if converted or toWorld is None:
        data, toWorld = slicer.vtkOrientedImageData(), np.eye(4)
        slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentBinaryLabelmapRepresentation(
            segmentation, segmentId, data, world
        )
    if data.IsEmpty() or data.GetPointData().GetScalars() is None:
        return None
    inside = _voxels(data) != 0 if converted else _voxels(data) == segment.GetLabelValue()
    toRas = vtk.vtkMatrix4x4()
    data.GetImageToWorldMatrix(toRas)
    whole = Image(inside.view(np.uint8), toWorld @ slicer.util.arrayFromVTKMatrix(toRas) @ _extentOffset(data))
    return whole.cropped(box) if (box := whole.occupied_box()) else None


def maskFromNode(node: Any, reference: Image, segment: str | None = None, warnings: list[str] | None = None) -> Image:
    """A segment, or the values of a label map or volume, on the grid of `reference`. An empty one is refused."""
    if hasattr(node, "IsA") and node.IsA("vtkMRMLSegmentationNode"):
        segmentId = findSegment(node, segment)
        mask = imageFromSegment(node, segmentId)
        if mask is None:
            raise InputError("The segment {name} is empty.", name=segmentNames(node)[segmentId])
    else:
        mask = imageFromVolume(node, labels=True).grey()
        if not mask.array.any():
            raise InputError("The mask is empty.")
    return resample_mask(mask, reference, warnings)


def cellsOf(table: Any) -> tuple[list[str], list[list[str]]]:
    """The column names and the text of each row of a table node."""
    columns = range(table.GetNumberOfColumns())
    rows = [[table.GetCellText(row, column) for column in columns] for row in range(table.GetNumberOfRows())]
    return [table.GetColumnName(column) for column in columns], rows


def tableFromNode(table: Any) -> Table:
    requireNode(table, "vtkMRMLTableNode", "Choose a table.")
    data = table.GetTable()
    columns = [data.GetColumn(index) for index in range(data.GetNumberOfColumns())]
    # Values rather than cell text, which has only six digits.
    values = [
        [column.GetName(), *(str(column.GetValue(row)) for row in range(data.GetNumberOfRows()))] for column in columns
    ]
    rows = [[cell.strip() for cell in row] for row in zip(*values, strict=True)]
    return table_from_cells(table.GetName(), [(line, row) for line, row in enumerate(rows, start=1) if any(row)])


def _voxels(data: Any) -> NDArray[Any]:
    """A view, which goes stale when the node changes."""
    flat = numpy_support.vtk_to_numpy(data.GetPointData().GetScalars())
    return np.asarray(flat.reshape(*data.GetDimensions()[::-1], *flat.shape[1:]))


def _extentOffset(data: Any) -> NDArray[np.float64]:
    offset = np.eye(4)
    offset[:3, 3] = data.GetExtent()[::2]
    return offset
