"""The base of the modules' Test classes, which drive the real widgets."""

import tempfile
import time
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from KernelMedLib.edits import isEdited
from KernelMedLib.results import Results, isResult, roleOf

_CONTROLS = ("QPushButton", "QCheckBox", "QComboBox", "QLineEdit", "QAbstractSpinBox", "ctkSliderWidget")


class KernelMedTest(ScriptedLoadableModuleTest):
    """Tests the life cycle of a widget whose .ui has a `sampleButton` and an `applyButton`."""

    def setUp(self) -> None:
        self.moduleName = type(self).__name__.removesuffix("Test")
        slicer.mrmlScene.Clear()
        slicer.util.selectModule(self.moduleName)
        self.widget = slicer.util.getModuleWidget(self.moduleName)
        self.ui = self.widget.ui
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)

    def tearDown(self) -> None:
        self.widget.cancel()
        self.wait()
        self._folder.cleanup()

    def wait(self, seconds: float = 600) -> None:
        deadline = time.monotonic() + seconds
        slicer.app.processEvents()
        while self.widget.busy:
            self.assertLess(time.monotonic(), deadline, "The job did not end.")
            slicer.app.processEvents()

    def press(self, button: Any) -> None:
        """Press a button, wait for its job, and require that it succeeds."""
        self.assertTrue(button.enabled)
        button.click()
        self.wait()
        self.assertFalse(self.widget.status.isError, self.widget.status.label.text)

    def pressForError(self, button: Any) -> str:
        button.click()
        self.wait()
        self.assertTrue(self.widget.status.isError)
        return str(self.widget.status.label.text)

    def loadSample(self) -> Any:
        self.press(self.ui.sampleButton)
        self.assertIsNotNone(self.widget.inputNode())
        return self.widget.inputNode()

    def resultNodes(self) -> list[Any]:
        return [node for node in slicer.mrmlScene.GetNodes() if isResult(node)]

    def startOnSample(self) -> Any:
        source = self.loadSample()
        self.ui.applyButton.click()
        self.assertTrue(self.widget.busy)
        self.assertFalse(self.ui.applyButton.enabled)
        return source

    def assertEndsWithoutResult(self) -> None:
        self.wait()
        self.assertEqual(self.resultNodes(), [])
        self.assertFalse(self.widget.status.isError, self.widget.status.label.text)

    def test_cancelWritesNothing(self) -> None:
        self.startOnSample()
        self.widget.status.cancelButton.click()
        self.assertEndsWithoutResult()
        self.assertTrue(self.ui.applyButton.enabled)

    def test_closingTheSceneDuringARunWritesNothing(self) -> None:
        self.startOnSample()
        slicer.mrmlScene.Clear()
        self.assertEndsWithoutResult()

    def test_deletingTheInputDuringARunWritesNothing(self) -> None:
        slicer.mrmlScene.RemoveNode(self.startOnSample())
        self.assertEndsWithoutResult()

    def test_runningAgainUpdatesTheSameNodes(self) -> None:
        self.loadSample()
        self.press(self.ui.applyButton)
        first, count = self.resultNodes(), slicer.mrmlScene.GetNumberOfNodes()
        self.press(self.ui.applyButton)
        self.assertTrue(first)
        self.assertEqual(self.resultNodes(), first)
        self.assertEqual(slicer.mrmlScene.GetNumberOfNodes(), count)

    def test_resultsLeaveTheViewsForANewPatient(self) -> None:
        first = self.loadSample()
        self.press(self.ui.applyButton)
        self.assertIsNot(self.loadSample(), first)
        old = Results(self.moduleName, first).nodes()
        overlays = [node for node in old if node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLVolumeNode")]
        self.assertFalse([node.GetName() for node in overlays if node.GetDisplayVisibility()])
        shown = [view.GetTableNodeID() for view in slicer.util.getNodesByClass("vtkMRMLTableViewNode")]
        shown += [view.GetLabelVolumeID() for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")]
        self.assertFalse([node.GetName() for node in old if node.GetID() in shown])

    def test_resultsSurviveSavingAndLoading(self) -> None:
        name = self.loadSample().GetName()
        self.press(self.ui.applyButton)
        roles, record = {roleOf(node) for node in self.resultNodes()}, self.widget.results().record()
        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        self.assertEqual(self.widget.inputNode().GetName(), name)
        self.assertEqual({roleOf(node) for node in self.widget.results().nodes()}, roles)
        self.assertEqual(self.widget.results().record(), record)
        self.assertFalse([node.GetName() for node in self.resultNodes() if isEdited(node)])

    def test_noInputGivesAMessage(self) -> None:
        self.assertTrue(self.pressForError(self.ui.applyButton))

    def test_everyControlHasATooltip(self) -> None:
        def explained(control: Any) -> bool:
            return control is not None and (bool(control.toolTip) or explained(control.parentWidget()))

        panel = self.widget.parent
        developer = getattr(self.widget, "reloadCollapsibleButton", None)
        controls = [each for each in panel.findChildren("QWidget") if any(map(each.inherits, _CONTROLS))]
        ours = [each for each in controls if not (developer and developer.isAncestorOf(each))]
        self.assertFalse([each.objectName or each.className() for each in ours if not explained(each)])
