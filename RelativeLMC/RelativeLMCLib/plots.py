"""The ROC curves of a training run, as plot nodes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from KernelMedLib.results import Results, roleOf

if TYPE_CHECKING:
    from kernelmed.regions import Training

_ACROSS = "1 - specificity"


def writeRocChart(results: Results, training: Training) -> Any:
    """With two classes, a curve for each method. With more, the saved method's curve for each class."""
    from kernelmed.report.pictures import class_colour

    evaluation, saved = training.evaluation, training.model.classifier.method
    classes = evaluation.cases.classes
    if len(classes) == 2:
        title, curves = f"ROC for {classes[1]}", {method: evaluation.roc(method) for method in evaluation.details}
    else:
        title, curves = f"ROC of {saved}", {label: evaluation.roc(saved, label) for label in classes}
    columns = [next(iter(curves.values()))[0], *(curve[1] for curve in curves.values())]
    table = results.table("roc", "Region ROC points", [_ACROSS, *curves], zip(*columns, strict=True))
    roles = [f"curve {index}" for index in range(len(curves))]
    for role in {str(roleOf(node)) for node in results.nodes() if node.IsA("vtkMRMLPlotSeriesNode")} - set(roles):
        results.remove(role)
    with results.writing("chart", "vtkMRMLPlotChartNode", "Region ROC curves") as chart:
        chart.RemoveAllPlotSeriesNodeIDs()
        chart.SetTitle(title)
        chart.SetXAxisTitle(_ACROSS)
        chart.SetYAxisTitle("sensitivity")
        for index, (role, name) in enumerate(zip(roles, curves, strict=True)):
            with results.writing(role, "vtkMRMLPlotSeriesNode", name) as series:
                series.SetName(name)
                series.SetAndObserveTableNodeID(table.GetID())
                series.SetXColumnName(_ACROSS)
                series.SetYColumnName(name)
                series.SetPlotType(series.PlotTypeScatter)
                series.SetMarkerStyle(series.MarkerStyleNone)
                series.SetColor([channel / 255 for channel in class_colour(index)])
            chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart
