"""Imports go one way: widget, logic, the Lib packages, kernelmed."""

import ast

import pytest

from support.application import MODULES, ROOT


def imported_by(path):
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return names + [node.module for node in nodes if isinstance(node, ast.ImportFrom)]


def offenders(paths, forbidden):
    paths = list(paths)
    assert paths
    return [(path.name, name) for path in paths for name in imported_by(path) if f"{name}.".startswith(forbidden)]


def test_the_package_never_imports_slicer():
    assert not offenders(
        (ROOT / "KernelMedCommon" / "kernelmed").rglob("*.py"), ("slicer.", "qt.", "ctk.", "KernelMedLib.")
    )


@pytest.mark.parametrize("folder", ["KernelMedCommon/KernelMedLib", *(f"{name}/{name}Lib" for name in MODULES)])
def test_logic_never_imports_qt(folder):
    logic = (path for path in (ROOT / folder).glob("*.py") if not path.name.startswith("gui_"))
    assert not offenders(logic, ("qt.", "ctk.", "KernelMedLib.gui."))
