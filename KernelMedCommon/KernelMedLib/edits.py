"""Telling whether the user has edited a result, by a digest of its content that survives saving and loading."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import slicer

from KernelMedLib.nodes import cellsOf, imagesFromSegments, segmentNames

_DIGEST = "KernelMed.digest"


def markUnedited(node: Any) -> None:
    # A Modified event would make every view rebuild what it has just drawn.
    wasSilent = node.GetDisableModifiedEvent()
    node.DisableModifiedEventOn()
    node.SetAttribute(_DIGEST, _digest(node))
    node.SetDisableModifiedEvent(wasSilent)


def isEdited(node: Any) -> bool:
    return bool(node.GetAttribute(_DIGEST) != _digest(node))


def _digest(node: Any) -> str:
    digest = hashlib.sha256()
    for piece in _content(node):
        digest.update(np.ascontiguousarray(piece).data if isinstance(piece, np.ndarray) else repr(piece).encode())
    return digest.hexdigest()[:32]


def _content(node: Any) -> Iterator[Any]:
    if node.IsA("vtkMRMLSegmentationNode"):
        names = segmentNames(node)
        for name, mask in zip(names.values(), imagesFromSegments(node, list(names), world=False), strict=True):
            yield name
            if mask is not None:
                yield mask.shape, _rounded(mask.affine[:3, 3])
                yield np.packbits(mask.array)
    elif node.IsA("vtkMRMLVolumeNode") and node.GetImageData():
        yield slicer.util.arrayFromVolume(node)
    elif node.IsA("vtkMRMLTableNode"):
        yield cellsOf(node)
    elif node.IsA("vtkMRMLMarkupsNode"):
        yield [_rounded(node.GetNthControlPointPosition(index)) for index in range(node.GetNumberOfControlPoints())]
    elif node.IsA("vtkMRMLModelNode") and node.GetMesh():
        yield node.GetMesh().GetNumberOfPoints(), _rounded(node.GetMesh().GetBounds())
    elif node.IsA("vtkMRMLTransformNode") and node.IsLinear():
        yield _rounded(slicer.util.arrayFromTransformMatrix(node))


def _rounded(values: Any) -> list[int]:
    # The odd offset keeps round coordinates, such as 0.125, away from the steps of the rounding.
    return [int(value) for value in np.floor(np.ravel(tuple(values)) * 100 + 0.3137)]
