"""The extension in the Slicer application, installed from its archive and with the checkout out of reach."""

import pytest

from support.application import MODULES, find_slicer, run_in_slicer, unpacked_extension
from support.docs import PAGES, python_examples

pytestmark = pytest.mark.skipif(
    not find_slicer(), reason="no Slicer application: set SLICER_EXECUTABLE or put Slicer on PATH"
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return [unpacked_extension(tmp_path_factory.mktemp("installed"))]


@pytest.mark.parametrize("module", MODULES)
def test_the_modules_test_class(module, installed, tmp_path):
    assert "\nOK" in run_in_slicer("module_tests.py", module, paths=installed, folder=tmp_path)


@pytest.mark.parametrize("module", MODULES)
def test_run_without_training_packages_then_quit_midway_and_reopen(module, installed, tmp_path):
    for step in ("bare", "reopen"):
        run_in_slicer("sessions.py", step, module, tmp_path, paths=installed, folder=tmp_path)


def test_samples_load_from_a_checkout(tmp_path):
    run_in_slicer("sample_data.py", folder=tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_examples(page, in_slicer=True)], ids=lambda page: page.name
)
def test_console_examples_run(page, installed, tmp_path):
    (tmp_path / "examples.py").write_text("\n".join(python_examples(page, in_slicer=True)), "utf-8")
    run_in_slicer("console_examples.py", tmp_path / "examples.py", paths=installed, folder=tmp_path)
