"""The half of interfaces.py that runs in Slicer. Arguments: a command, its options as JSON, and the repeats."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer

MODULES = {"segment": "KFCMSegment", "cranio": "CraneoClassify", "ad": "MultimodalAD", "region": "RelativeLMC"}

command, options, repeats = sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3])
slicer.util.selectModule(MODULES[command.split()[0]])
widget = slicer.util.getModuleWidget(MODULES[command.split()[0]])
logic, ui = widget.logic, widget.ui
protocol = {name: options[name] for name in ("repeats", "folds") if name in options}


def prepare() -> tuple[Callable[[], Any], Any]:
    """Load the input into an empty scene and fill in the panel. Gives the console's call and the button."""
    slicer.mrmlScene.Clear()
    volume = slicer.util.loadVolume(options["image"]) if "image" in options else None
    ui.inputSelector.setCurrentNode(volume)
    folder, tables = tempfile.mkdtemp(dir="."), dict(each.split("=", 1) for each in options.get("modality", ()))
    for name, value in protocol.items():
        slicer.util.findChild(widget.parent, name).value = value
    if "model" in options:
        ui.modelPath.currentPath = options["model"]
    match command:
        case "segment":
            return lambda: logic.segment(volume), ui.applyButton
        case "cranio classify":
            return lambda: logic.classify(volume), ui.applyButton
        case "cranio train":
            ui.trainingTable.currentPath, ui.trainingFolder.currentPath = options["cohort"], folder
            return lambda: logic.train(options["cohort"], folder, **protocol), ui.trainButton
        case "ad features":
            pet = slicer.util.loadVolume(options["pet"])
            ui.petSelector.setCurrentNode(pet)
            ui.atlasPath.currentPath = options["atlas"]
            return lambda: logic.extractFeatures(volume, pet, options["atlas"]), ui.applyButton
        case "ad train":
            fill(widget.training.trainingTables, tables)
            ui.labelsPath.currentPath = options["labels"]
            return lambda: logic.train(tables, options["labels"], **protocol), ui.trainButton
        case "ad classify":
            fill(widget.training.classifyTables, tables)
            return lambda: logic.classifyTables(tables, options["model"]), ui.classifyTablesButton
        case "region train":
            ui.cohortPath.currentPath, ui.trainingFolder.currentPath = options["cohort"], folder
            return lambda: logic.train(options["cohort"], folder, **protocol), ui.trainButton
    regions = slicer.util.loadSegmentation(options["mask"])
    ui.regionSelector.setCurrentNode(regions)
    if "model" in options:
        return lambda: logic.classify(volume, regions, options["model"]), ui.applyButton
    return lambda: logic.extractFeatures(volume, regions), ui.applyButton


def fill(modalities: Any, tables: dict[str, str]) -> None:
    for (_, control), path in zip(modalities.rows, tables.values(), strict=False):
        control.currentPath = path


def timed(step: Callable[[], Any]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def in_console() -> float:
    call, _ = prepare()
    slicer.app.processEvents()
    return timed(call)


def in_widget() -> tuple[float, float]:
    """From the click to the result, and the longest time in which the application did not answer."""
    _, button = prepare()
    slicer.app.processEvents()
    steps = [timed(button.click)]
    while widget.busy:
        steps.append(timed(slicer.app.processEvents))
    assert not widget.status.isError, widget.status.label.text
    return sum(steps), max(steps)


console = min(in_console() for _ in range(repeats))
Path("times.json").write_text(json.dumps([console, *min(in_widget() for _ in range(repeats))]))
