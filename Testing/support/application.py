"""Running a script in the Slicer application."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULES = ("KFCMSegment", "RelativeLMC", "CraneoClassify", "MultimodalAD")
SCRIPTS = Path(__file__).parent / "in_slicer"


def find_slicer():
    return os.environ.get("SLICER_EXECUTABLE") or shutil.which("Slicer")


def run_in_slicer(script, *arguments, paths=None, folder=None, environment=None, timeout=1500):
    """Run a script of `in_slicer` with the checkout's modules, or with those in `paths`. Gives its output."""
    paths = paths or [ROOT / name for name in ("KernelMedCommon", *MODULES)]
    command = [find_slicer(), "--no-splash", "--testing", "--additional-module-paths", *paths]
    command += ["--python-script", SCRIPTS / "guarded.py"]
    # Slicer would take these for its own if they were on its command line.
    wanted = {"KERNELMED_SCRIPT": "\n".join(map(str, [SCRIPTS / script, *arguments]))}
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        command = ["xvfb-run", "-a", "-s", "-screen 0 1600x1000x24", *command]
    run = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | wanted | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
    )
    assert run.returncode == 0 and "KernelMed script passed" in run.stdout and "Traceback" not in run.stdout, (
        run.stdout[-8000:]
    )
    return run.stdout


def unpacked_extension(folder):
    """Builds the archive, unpacks it, and gives its folder of modules."""
    built = subprocess.check_output([sys.executable, ROOT / "Utilities" / "build_archive.py", "-o", folder], text=True)
    shutil.unpack_archive(built.strip(), folder / "extension")
    (top,) = (folder / "extension").iterdir()
    return top / "lib" / "Slicer-5.12" / "qt-scripted-modules"
