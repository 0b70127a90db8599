"""Set up .venv in this checkout if need be, then run the demo, the tests or the linters in it."""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# task: (what to install, the modules to run)
TASKS = {
    "demo": (".", [["kernelmed", "demo", "-o", "demo"]]),
    "test": (".[test]", [["pytest", "-n", "auto"]]),
    "lint": (".[test]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
}


def install(requirement: str) -> None:
    digest = hashlib.sha256(f"{ROOT}{requirement}".encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{digest[:12]}"
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if not stamp.exists():
        print(f"Installing into {ENVIRONMENT.name}; the first time takes a few minutes.", flush=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", requirement], cwd=ROOT, check=True)
        stamp.touch()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments are passed on.")
    parser.add_argument("task", choices=TASKS)
    given, others = parser.parse_known_args()
    requirement, commands = TASKS[given.task]
    try:
        install(requirement)
        for command in commands:
            subprocess.run([PYTHON, "-m", *command, *others], cwd=ROOT, check=True)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
