"""Handing a result to the Segment Editor."""

from typing import Any

import slicer


def openSegmentEditor(segmentation: Any, volume: Any) -> None:
    segmentation.SetDisplayVisibility(True)
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
