"""Rows of controls that each name a modality and its table."""

from typing import Any

import ctk
import qt
from slicer.i18n import tr as _

from kernelmed.errors import InputError
from KernelMedLib.gui.widget import KernelMedWidget

_FIRST_NAMES = ("mri", "pet", "", "", "", "", "", "")


class ModalityRows:
    """One more row appears whenever the last is filled."""

    def __init__(self, widget: KernelMedWidget, frame: Any) -> None:
        self.rows: list[tuple[Any, Any]] = []
        for number, name in enumerate(_FIRST_NAMES):
            nameEdit, pathEdit = qt.QLineEdit(name), ctk.ctkPathLineEdit()
            nameEdit.maximumWidth, nameEdit.placeholderText = 100, _("Modality")
            nameEdit.toolTip = _("The modality's name. Tables under one name are merged, such as two hemispheres.")
            pathEdit.showHistoryButton = False
            pathEdit.toolTip = _(
                "Its table of regions: CSV, Excel or FreeSurfer stats. A folder of subjects may be typed."
            )
            frame.layout().addRow(nameEdit, pathEdit)
            pathEdit.connect("currentPathChanged(QString)", self._reveal)
            widget.remember(
                **{f"{frame.objectName}Name{number}": nameEdit, f"{frame.objectName}Path{number}": pathEdit}
            )
            self.rows.append((nameEdit, pathEdit))
        self._reveal()

    def chosen(self) -> list[tuple[str, str]]:
        pairs = [(name.text.strip(), path.currentPath) for name, path in self.rows if path.currentPath]
        if not all(name for name, _path in pairs):
            raise InputError("Give each table the name of its modality.")
        return pairs

    def _reveal(self) -> None:
        last = max((number for number, (_name, path) in enumerate(self.rows) if path.currentPath), default=0)
        for number, row in enumerate(self.rows):
            for control in row:
                control.setVisible(number <= last + 1)
