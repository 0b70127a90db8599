"""Layouts that Slicer lacks: one picture, or one plot, above a wide table."""

import slicer

PICTURE_AND_TABLE, PLOT_AND_TABLE = 7311, 7312  # Stored in users' scenes.

_ABOVE = {
    PICTURE_AND_TABLE: '<view class="vtkMRMLSliceNode" singletontag="Red">'
    '<property name="orientation" action="default">Axial</property>'
    '<property name="viewlabel" action="default">R</property>'
    '<property name="viewcolor" action="default">#F34A33</property></view>',
    PLOT_AND_TABLE: '<view class="vtkMRMLPlotViewNode" singletontag="PlotView1">'
    '<property name="viewlabel" action="default">P</property></view>',
}
_TABLE = (
    '<view class="vtkMRMLTableViewNode" singletontag="TableView1">'
    '<property name="viewlabel" action="default">T</property></view>'
)


def registerLayouts() -> None:
    if slicer.app.layoutManager() is None:
        return
    layouts = slicer.app.layoutManager().layoutLogic().GetLayoutNode()
    for number, view in _ABOVE.items():
        if not layouts.IsLayoutDescription(number):
            items = f'<item splitSize="680">{view}</item><item splitSize="320">{_TABLE}</item>'
            layouts.AddLayoutDescription(number, f'<layout type="vertical" split="true">{items}</layout>')
