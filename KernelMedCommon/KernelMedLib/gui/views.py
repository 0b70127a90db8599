"""Showing results in the application's views. Without a main window these do nothing."""

from typing import Any

import numpy as np
import qt
import slicer

from KernelMedLib.gui.layouts import registerLayouts
from KernelMedLib.results import Results, resultsOfOthers

_MARGIN = 1.25
_PUT_AWAY = "KernelMed.putAway"  # hidden by us, not by the user


def showOnly(module: str, source: Any) -> None:
    """Hide what the module made from other inputs, so that no result stands over another patient."""
    foreign = resultsOfOthers(module, source)
    for node in foreign:
        if node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLVolumeNode") and node.GetDisplayVisibility():
            node.SetDisplayVisibility(False)
            node.SetAttribute(_PUT_AWAY, "yes")
    for node in Results(module, source).nodes():
        if node.GetAttribute(_PUT_AWAY):
            node.SetDisplayVisibility(True)
            node.RemoveAttribute(_PUT_AWAY)
    hidden = {node.GetID() for node in foreign}
    for className, properties in (
        ("vtkMRMLSliceCompositeNode", ("LabelVolumeID", "ForegroundVolumeID")),
        ("vtkMRMLTableViewNode", ("TableNodeID",)),
        ("vtkMRMLPlotViewNode", ("PlotChartNodeID",)),
    ):
        for view in slicer.util.getNodesByClass(className):
            for name in properties:
                if getattr(view, f"Get{name}")() in hidden:
                    getattr(view, f"Set{name}")(None)


def showVolume(
    volume: Any, foreground: Any = "keep-current", label: Any = "keep-current", opacity: float = 0.5
) -> None:
    if slicer.app.layoutManager() is None:
        return
    changed = any(
        view.GetBackgroundVolumeID() != volume.GetID()
        for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    )
    shown = {} if foreground == "keep-current" else {"foregroundOpacity": opacity}
    slicer.util.setSliceViewerLayers(background=volume, foreground=foreground, label=label, fit=changed, **shown)


def showLayout(layout: int, table: Any = None, chart: Any = None) -> None:
    """Switch to one of Slicer's layouts or of `layouts`, with this table and chart in its views."""
    manager = slicer.app.layoutManager()
    if manager is None:
        return
    if manager.layout != layout:
        registerLayouts()  # the extension may have been loaded after start-up
        manager.setLayout(layout)
        if layout == slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpTableView:  # the images need the room more
            for splitter in manager.viewport().findChildren("QSplitter"):
                splitter.setSizes([3000, 1000])
        slicer.app.processEvents(qt.QEventLoop.ExcludeUserInputEvents)  # the views take their new sizes
    showTable(table)
    if chart is not None:
        for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode"):
            view.SetPlotChartNodeID(chart.GetID())


def showTable(table: Any) -> None:
    """In the table views that the layout has."""
    if table is not None:
        for view in slicer.util.getNodesByClass("vtkMRMLTableViewNode"):
            view.SetTableNodeID(table.GetID())


def centreOn(node: Any, fromDirection: tuple[float, float, float] = (-1.0, 0.5, 0.45)) -> None:
    """Fit the node into the slice views and into the 3D view, seen from this RAS direction."""
    manager, bounds = slicer.app.layoutManager(), [0.0] * 6
    node.GetRASBounds(bounds)
    if manager is None or bounds[0] >= bounds[1]:
        return
    low, high = np.reshape(bounds, (3, 2)).T
    middle = (low + high) / 2
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        width, height, depth = view.GetFieldOfView()
        axes = np.abs(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, :2])
        zoom = _MARGIN * max((axes * (high - low)[:, np.newaxis]).max(axis=0) / (width, height))
        view.SetFieldOfView(zoom * width, zoom * height, depth)
        view.SetXYZOrigin(0, 0, 0)
        view.JumpSliceByCentering(*middle)
    if manager.threeDViewCount:
        view = manager.threeDWidget(0).threeDView()
        view.mrmlViewNode().SetBoxVisible(False)
        view.mrmlViewNode().SetAxisLabelsVisible(False)
        camera = view.cameraNode()
        camera.SetFocalPoint(*middle)
        camera.SetPosition(
            *(middle + 2.4 * (high - low).max() * np.divide(fromDirection, np.linalg.norm(fromDirection)))
        )
        camera.SetViewUp(0, 0, 1)
        camera.ResetClippingRange()


def uncheckAll(selector: Any) -> None:
    for node in selector.checkedNodes():
        selector.setCheckState(node, qt.Qt.Unchecked)
