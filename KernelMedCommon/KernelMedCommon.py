"""A hidden module. Registering it puts `kernelmed` and `KernelMedLib` on Python's path."""

from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule


class KernelMedCommon(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "KernelMed Common"
        parent.categories = ["KernelMed"]
        parent.contributors = ["KernelMed contributors"]
        parent.helpText = _("The code that the KernelMed modules share.")
        parent.acknowledgementText = ""
        parent.hidden = True

    def runTest(self, msec: int = 100, **kwargs: Any) -> None:
        """The four visible modules test this code."""
