"""Arguments: a step, a module's name and a folder. Each step is a whole run of the application."""

import importlib
import json
import sys
from pathlib import Path

import slicer

from KernelMedLib.edits import isEdited
from KernelMedLib.results import roleOf

step, name, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
if step == "bare":
    assert not {"sklearn", "matplotlib", "openpyxl"} & sys.modules.keys()
    sys.modules.update(dict.fromkeys(["sklearn", "matplotlib", "openpyxl"]))  # importing them now fails
test = getattr(importlib.import_module(name), f"{name}Test")()
test.setUp()


def state():
    results = test.widget.results()
    assert not any(map(isEdited, results.nodes()))
    return {"roles": sorted(map(roleOf, results.nodes())), "record": results.record()}


if step == "bare":
    test.loadSample()
    test.press(test.ui.applyButton)
    (folder / "state.json").write_text(json.dumps(state()))
    assert slicer.util.saveScene(str(folder / "scene.mrb"))
    test.ui.applyButton.click()
    assert test.widget.busy  # the application now quits during the run
elif step == "reopen":
    slicer.util.loadScene(str(folder / "scene.mrb"))
    assert state() == json.loads((folder / "state.json").read_text())
    count = len(test.resultNodes())
    test.press(test.ui.applyButton)
    assert len(test.resultNodes()) == count
