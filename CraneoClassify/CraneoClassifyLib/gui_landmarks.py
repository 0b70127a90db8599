"""Watching a point list, and leading the user through placing its points."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin


class LandmarkWatcher(VTKObservationMixin):
    """Calls `onChange` once for each burst of changes, when the application is next idle."""

    def __init__(self, onChange: Callable[[], None]) -> None:
        super().__init__()
        self.node: Any = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(onChange)

    def watch(self, node: Any) -> None:
        if node is self.node:
            return
        self.removeObservers()
        self.dismiss()
        self.node = node
        if node is not None:
            for event in (node.PointModifiedEvent, node.PointPositionDefinedEvent, node.PointRemovedEvent):
                self.addObserver(node, event, self._onPoint)

    def schedule(self, milliseconds: int = 0) -> None:
        self._timer.start(milliseconds)

    def dismiss(self) -> None:
        """Forget the changes so far."""
        self._timer.stop()

    def nextToPlace(self) -> str | None:
        """The label of the first point without a position."""
        node = self.node
        for index in range(node.GetNumberOfControlPoints() if node else 0):
            if node.GetNthControlPointPositionStatus(index) in (node.PositionUndefined, node.PositionPreview):
                return str(node.GetNthControlPointLabel(index))
        return None

    def startPlacing(self) -> None:
        self.node.SetDisplayVisibility(True)
        slicer.modules.markups.logic().SetActiveListID(self.node)
        slicer.modules.markups.logic().StartPlaceMode(True)

    def stopPlacing(self) -> None:
        application = slicer.app.applicationLogic()
        if self.node is not None and application.GetSelectionNode().GetActivePlaceNodeID() == self.node.GetID():
            application.GetInteractionNode().SwitchToViewTransformMode()

    def _onPoint(self, node: Any, event: Any) -> None:
        self.schedule()


def instructionFor(label: str) -> str:
    return {
        "nasion": _("Click the nasion: the deepest point of the root of the nose, between the eyes."),
        "left ear": _("Click the patient's left ear, at the tragus in front of the ear canal."),
        "right ear": _("Click the patient's right ear, at the tragus in front of the ear canal."),
        "opisthion": _("Click the opisthion: the middle of the back rim of the foramen magnum."),
    }.get(label, _("Place the point {name}, or delete it.").format(name=label))
