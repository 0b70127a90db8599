"""The nodes that one module made from one input. Running again updates them, but never one the user has edited."""

import json
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk

from kernelmed.image import Image
from kernelmed.io.output import Result, plain, record_of
from KernelMedLib.edits import isEdited, markUnedited
from KernelMedLib.nodes import linearToWorld, writeVolume
from KernelMedLib.segments import LabelStyle, transformedSurface, writeSegments

# These names are stored in users' scenes.
_MODULE, _ROLE, _SOURCE = "KernelMed.module", "KernelMed.role", "KernelMed.source"
_RECORD = "record"


def isResult(node: Any) -> bool:
    return bool(node.GetAttribute(_MODULE))


def sourceOf(node: Any) -> Any:
    """The input that a result was made from, or None."""
    return node.GetNodeReference(_SOURCE)


def roleOf(node: Any) -> str | None:
    """The role of a current result. An edited one that a later run has left behind has none."""
    return node.GetAttribute(_ROLE) or None


def resultsOfOthers(module: str, source: Any) -> list[Any]:
    """What the module made from any other input, deleted ones included."""
    derived = [node for node in _ofModule(module) if node.GetAttribute(_SOURCE)]
    return [node for node in derived if source is None or source not in (node, sourceOf(node))]


def _ofModule(module: str) -> list[Any]:
    return [node for node in slicer.mrmlScene.GetNodes() if node.GetAttribute(_MODULE) == module]


class Results:
    """Each node has a role, such as "volumes", by which it is found again, also in a loaded scene.

    Make this when the input is read: results go under the linear transform that the input had then, and move with it.
    `source` is None for results of no node, such as a training run. Titles are appended to the input's name.
    An earlier result that serves as one of the run's other `inputs` is kept like an edited one.
    """

    def __init__(self, module: str, source: Any = None, inputs: Sequence[Any] = ()) -> None:
        self.module, self.source, self._inputs = module, source, inputs
        toWorld = linearToWorld(source) if source is not None and source.IsA("vtkMRMLTransformableNode") else None
        self._transformId = None if toWorld is None else source.GetTransformNodeID()
        self.fromWorld = np.eye(4) if toWorld is None else np.linalg.inv(toWorld)
        """From world coordinates to those of the result nodes."""

    @staticmethod
    def holding(node: Any) -> "Results":
        """The results of which this node is one."""
        return Results(node.GetAttribute(_MODULE), sourceOf(node))

    def nodes(self) -> list[Any]:
        """This input's current results."""
        return [node for node in _ofModule(self.module) if roleOf(node) and self._isOurs(node)]

    def find(self, role: str) -> Any:
        return next((node for node in self.nodes() if roleOf(node) == role), None)

    @contextmanager
    def writing(self, role: str, className: str, title: str) -> Iterator[Any]:
        """The node to write this role's content into. It has its parent transform before anything is written."""
        node = self.find(role)
        if node is not None and (node.GetClassName() != className or node in self._inputs or isEdited(node)):
            self.remove(role)
            node = None
        if node is None:
            node = self._add(role, className, title)
        if node.IsA("vtkMRMLTransformableNode") and not node.IsA("vtkMRMLTransformNode"):
            node.SetAndObserveTransformNodeID(self._transformId)
        yield node
        markUnedited(node)

    def remove(self, role: str) -> None:
        """Remove a result that no longer holds. If it was edited, it stays, hidden and renamed."""
        node = self.find(role)
        if node is not None and (node in self._inputs or isEdited(node)):
            node.RemoveAttribute(_ROLE)
            node.SetName(slicer.mrmlScene.GenerateUniqueName(f"{node.GetName()} (kept)"))
            if node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLVolumeNode"):
                node.SetDisplayVisibility(False)
        elif node is not None:
            slicer.mrmlScene.RemoveNode(node)

    def keepOnly(self, nodes: Iterable[Any]) -> None:
        """Remove what an earlier run made and this one did not."""
        kept = {roleOf(node) for node in nodes if node is not None}
        for role in {roleOf(node) for node in self.nodes()} - kept - {_RECORD}:
            self.remove(str(role))

    def volume(self, role: str, title: str, image: Image) -> Any:
        with self.writing(role, "vtkMRMLScalarVolumeNode", title) as node:
            writeVolume(node, self._local(image))
            node.CreateDefaultDisplayNodes()
        return node

    def labelMap(self, role: str, title: str, labels: Image, styles: Sequence[LabelStyle]) -> Any:
        with self.writing(role, "vtkMRMLLabelMapVolumeNode", title) as node:
            writeVolume(node, self._local(labels))
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetAndObserveColorNodeID(_colourTable(node, styles).GetID())
        return node

    def segmentation(
        self,
        role: str,
        title: str,
        labels: Image,
        styles: Sequence[LabelStyle],
        surfaces: Mapping[int, Any] | None = None,
    ) -> Any:
        """`surfaces`, from `surfacesOf`, are shown in 3D."""
        if surfaces and self._transformId:
            fromWorld = vtk.vtkTransform()
            fromWorld.SetMatrix(self.fromWorld.ravel())
            surfaces = {value: transformedSurface(surface, fromWorld) for value, surface in surfaces.items()}
        with self.writing(role, "vtkMRMLSegmentationNode", title) as node:
            writeSegments(node, self._local(labels), styles, surfaces)
            if self.source is not None and self.source.IsA("vtkMRMLScalarVolumeNode"):
                node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), self.source.GetID())
        return node

    def table(self, role: str, title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Any:
        with self.writing(role, "vtkMRMLTableNode", title) as node:
            writeTable(node, columns, rows)
        return node

    def setRecord(self, result: Result | Mapping[str, Any]) -> Any:
        """Keep the content of result.json in the scene, with the full precision that saved tables lose."""
        record = plain(result) if isinstance(result, Mapping) else record_of(result)
        with self.writing(_RECORD, "vtkMRMLTextNode", f"{self.module} record") as node:
            node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
            node.SetText(json.dumps(record, indent=2))
        return node

    def record(self) -> dict[str, Any]:
        """What `setRecord` kept, or nothing."""
        node = self.find(_RECORD)
        try:
            return dict(json.loads(node.GetText())) if node else {}
        except (ValueError, TypeError):
            return {}

    def _isOurs(self, node: Any) -> bool:
        if self.source is None:
            return not node.GetAttribute(_SOURCE)  # unlike the results of a deleted input
        return sourceOf(node) is self.source

    def _local(self, image: Image) -> Image:
        return replace(image, affine=self.fromWorld @ image.affine)

    def _add(self, role: str, className: str, title: str) -> Any:
        scene = slicer.mrmlScene
        node = scene.CreateNodeByClass(className)
        node.UnRegister(None)
        node.SetName(scene.GenerateUniqueName(title if self.source is None else f"{self.source.GetName()} {title}"))
        node.SetAttribute(_MODULE, self.module)
        node.SetAttribute(_ROLE, role)
        scene.AddNode(node)
        if self.source is not None:
            node.SetAttribute(_SOURCE, "yes")
            node.SetNodeReferenceID(_SOURCE, self.source.GetID())
            _fileBeside(node, self.source)
        return node


def writeTable(node: Any, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Columns of numbers stay numeric, so that they can be plotted; they hold the six digits that Slicer saves."""
    rows = list(rows)
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for index, name in enumerate(columns):
            cells = [row[index] for row in rows]
            numeric = all(
                isinstance(cell, numbers.Real) and not isinstance(cell, bool) and math.isfinite(cell) for cell in cells
            )
            column = vtk.vtkDoubleArray() if numeric else vtk.vtkStringArray()
            column.SetName(_cellText(name))
            for cell in cells:
                column.InsertNextValue(float(f"{cell:.6g}") if numeric else _cellText(cell))
            node.GetTable().AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.Modified()


def _cellText(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return f"{cell:.6g}" if math.isfinite(cell) else ""
    # Slicer's table files do not keep double quotes or line breaks, and take # for the start of a comment.
    return "" if cell is None else " ".join(str(cell).replace('"', "'").replace("#", "\uff03").split())


def _colourTable(labelMap: Any, styles: Sequence[LabelStyle]) -> Any:
    colours = labelMap.GetNodeReference("KernelMed.colours")
    if colours is None:
        colours = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLColorTableNode", f"{labelMap.GetName()} colours")
        colours.SetTypeToUser()
        labelMap.SetNodeReferenceID("KernelMed.colours", colours.GetID())
    with slicer.util.NodeModify(colours):
        colours.SetNumberOfColors(0)
        colours.SetNumberOfColors(max((int(style.value) for style in styles), default=0) + 1)
        colours.SetColor(0, "Background", 0, 0, 0, 0)
        for style in styles:
            colours.SetColor(int(style.value), style.name, *(channel / 255 for channel in style.colour), 1)
    return colours


def _fileBeside(node: Any, source: Any) -> None:
    """Under the input's study or folder, if it has one."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    sourceItem = hierarchy.GetItemByDataNode(source)
    if not sourceItem or node.GetHideFromEditors():
        return
    parent, item = hierarchy.GetItemParent(sourceItem), hierarchy.GetItemByDataNode(node)
    if item:
        hierarchy.SetItemParent(item, parent)
    else:
        hierarchy.CreateItem(parent, node)
