"""Keeping controls in the module's parameter node, so that a saved scene opens with the same choices."""

from collections.abc import Callable
from typing import Any

import qt

# Qt class: the property that holds its value, that property's type, and the signal of a change. Subclasses come first.
_KINDS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "ctkPathLineEdit": ("currentPath", str, "currentPathChanged(QString)"),
    "QLineEdit": ("text", str, "textChanged(QString)"),
    "QComboBox": ("currentIndex", str, "currentIndexChanged(int)"),
    "QAbstractButton": ("checked", "True".__eq__, "toggled(bool)"),
    "QSpinBox": ("value", int, "valueChanged(int)"),
    "QDoubleSpinBox": ("value", float, "valueChanged(double)"),
    "ctkSliderWidget": ("value", float, "valueChanged(double)"),
}


class Remembered:
    """A value control. Only a value that differs from the first is stored, so old scenes get new defaults."""

    def __init__(self, key: str, control: Any, onChange: Callable[[], None]) -> None:
        self.key, self.control = key, control
        self._property, self._parse, signal = next(kind for name, kind in _KINDS.items() if control.inherits(name))
        self._default = self._text()
        control.connect(signal, onChange)

    def store(self, parameters: Any) -> None:
        if self._text() == self._default:
            parameters.UnsetParameter(self.key)
        else:
            parameters.SetParameter(self.key, self._text())

    def restore(self, parameters: Any) -> None:
        text = parameters.GetParameter(self.key) if parameters.HasParameter(self.key) else self._default
        if self._property != "currentIndex":
            setattr(self.control, self._property, self._parse(text))
        else:
            keys = [self._itemKey(index) for index in range(self.control.count)]
            self.control.currentIndex = next((keys.index(key) for key in (text, self._default) if key in keys), 0)

    def _text(self) -> str:
        value = getattr(self.control, self._property)
        return self._itemKey(value) if self._property == "currentIndex" else str(value)

    def _itemKey(self, index: int) -> str:
        """An item's data, where it has any: its text changes with the language."""
        data = self.control.itemData(index)
        return str(index if data is None else data)


class RememberedNode:
    """A node selector, a checkable one, or a segment selector."""

    def __init__(self, key: str, control: Any, onChange: Callable[[], None]) -> None:
        self.key, self.control = key, control
        self._isSegment = control.inherits("qMRMLSegmentSelectorWidget")
        self._isList = control.inherits("qMRMLCheckableNodeComboBox")
        control.connect("checkedNodesChanged()" if self._isList else "currentNodeChanged(vtkMRMLNode*)", onChange)
        if self._isSegment:
            control.connect("currentSegmentChanged(QString)", onChange)

    def store(self, parameters: Any) -> None:
        parameters.RemoveNodeReferenceIDs(self.key)
        for node in self.control.checkedNodes() if self._isList else [self.control.currentNode()]:
            if node is not None:
                parameters.AddNodeReferenceID(self.key, node.GetID())
        if self._isSegment:
            parameters.SetParameter(self.key, self.control.currentSegmentID())

    def restore(self, parameters: Any) -> None:
        if self._isList:
            kept = [
                parameters.GetNthNodeReference(self.key, index)
                for index in range(parameters.GetNumberOfNodeReferences(self.key))
            ]
            for node in (*self.control.checkedNodes(), *kept):
                self.control.setCheckState(node, qt.Qt.Checked if node in kept else qt.Qt.Unchecked)
            return
        self.control.setCurrentNode(parameters.GetNodeReference(self.key))
        if self._isSegment and parameters.GetParameter(self.key):
            self.control.setCurrentSegmentID(parameters.GetParameter(self.key))


def remembered(key: str, control: Any, onChange: Callable[[], None]) -> Remembered | RememberedNode:
    holdsNodes = control.inherits("qMRMLNodeComboBox") or control.inherits("qMRMLSegmentSelectorWidget")
    return (RememberedNode if holdsNodes else Remembered)(key, control, onChange)
