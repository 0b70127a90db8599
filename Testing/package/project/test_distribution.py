"""What users install holds everything, and works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest

from support.application import MODULES, ROOT, unpacked_extension

# Installs what it is given, as Slicer's macro does, where there is no Slicer build tree.
STAND_IN = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "" NAME "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    get_filename_component(folder ${file} DIRECTORY)
    install(FILES ${file} DESTINATION qt-scripted-modules/${folder})
  endforeach()
endfunction()
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }


def test_the_archive_has_the_layout_that_slicer_installs(tmp_path):
    modules = unpacked_extension(tmp_path)
    assert {path.stem for path in modules.glob("*.py")} == {"KernelMedCommon", *MODULES}
    assert all(
        (modules / "Resources" / "UI" / f"{name}.ui").is_file()
        and (modules / "Resources" / "Icons" / f"{name}.png").is_file()
        for name in MODULES
    )
    assert "\ndepends NA\n" in (modules.parents[2] / "share" / "Slicer-5.12" / "KernelMed.s4ext").read_text()
    for_mac = run(
        sys.executable, ROOT / "Utilities" / "build_archive.py", "--mac-revision", "123", "-o", tmp_path
    ).strip()
    assert all(
        "/Slicer.app/Contents/Extensions-123/KernelMed/" in name for name in zipfile.ZipFile(for_mac).namelist()[1:]
    )


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_cmake_installs_the_same_files_as_the_archive(tmp_path):
    """Set SLICER_BUILD_TREE to a Slicer build tree to use its real macros."""
    (tmp_path / "SlicerConfig.cmake").write_text(STAND_IN)
    (tmp_path / "empty.cmake").touch()
    build = tmp_path / "build"
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        build,
        f"-DSlicer_DIR={os.environ.get('SLICER_BUILD_TREE', tmp_path)}",
        "-DBUILD_TESTING=OFF",
    )
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--prefix", tmp_path / "installed")
    assert contents(next((tmp_path / "installed").rglob("qt-scripted-modules"))) == contents(
        unpacked_extension(tmp_path)
    )


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_installed_package_runs_the_demo(tmp_path, route):
    if route == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
        requirement = next(tmp_path.glob("*.whl"))
    elif (ROOT / ".git").exists() and shutil.which("git"):
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        requirement,
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import kernelmed; print(kernelmed.__file__)", **options)
    run(next(site.glob("*/kernelmed.exe"), site / "bin" / "kernelmed"), "demo", "-o", "out", **options)
    results = json.loads((tmp_path / "out" / "result.json").read_text())["results"]
    assert {name.split("/")[0] for name in results} == {"tissue", "regions", "cranio", "multimodal"}
    assert all((tmp_path / "out" / name / "report.html").is_file() for name in results)


def test_messages_can_be_extracted_for_translation(tmp_path):
    run(sys.executable, ROOT / "Utilities" / "extract_messages.py", tmp_path / "messages.ts")
    sources = {each.text for each in ElementTree.parse(tmp_path / "messages.ts").iter("source")}
    assert {"The mask is empty.", "Making the 3D view", "Also give the bias field."} <= sources
