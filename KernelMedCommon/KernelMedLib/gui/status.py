"""The progress bar, Cancel button and message that appear under the button last pressed."""

from typing import Any

import qt
from slicer.i18n import tr as _

from KernelMedLib.gui.text import translated


def plainLabel() -> Any:
    """A label that wraps, can be copied, and never takes users' text for markup."""
    label = qt.QLabel()
    label.textFormat = qt.Qt.PlainText
    label.wordWrap = True
    label.textInteractionFlags = qt.Qt.TextSelectableByMouse
    return label


class StatusPanel:
    def __init__(self) -> None:
        self.frame = qt.QWidget()
        self.bar = qt.QProgressBar()
        self.bar.toolTip = _("How much of the work is done.")
        self.cancelButton = qt.QPushButton(_("Cancel"))
        self.cancelButton.toolTip = _("Stop the running job. The scene stays as it was.")
        self.icon, self.label = qt.QLabel(), plainLabel()
        self.isError = False
        grid = qt.QGridLayout(self.frame)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self.bar, 0, 0, 1, 2)
        grid.addWidget(self.cancelButton, 0, 2)
        grid.addWidget(self.icon, 1, 0, qt.Qt.AlignTop)
        grid.addWidget(self.label, 1, 1, 1, 2)
        grid.setColumnStretch(1, 1)
        self.showMessage("")

    def moveUnder(self, button: Any) -> None:
        """To the end of the section that holds the button."""
        layout = button.parentWidget().layout()
        if self.frame.parentWidget() is not None:
            self.frame.parentWidget().layout().removeWidget(self.frame)
        (layout.addRow if layout.inherits("QFormLayout") else layout.addWidget)(self.frame)

    def showProgress(self, share: float, step: str) -> None:
        self._show(translated(step), running=True, isError=False)
        self.bar.value = round(100 * share)

    def showMessage(self, text: str, isError: bool = False) -> None:
        self._show(text, running=False, isError=isError)

    def _show(self, text: str, running: bool, isError: bool) -> None:
        self.isError, self.label.text = isError, text
        if isError:
            self.icon.setPixmap(self.frame.style().standardIcon(qt.QStyle.SP_MessageBoxCritical).pixmap(20, 20))
        self.icon.setVisible(isError)
        self.bar.setVisible(running)
        self.cancelButton.setVisible(running)
        if self.frame.parentWidget() is not None:
            self.frame.setVisible(running or bool(text))
