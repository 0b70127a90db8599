"""Build the archive for Slicer's "Install from file". It needs no Slicer build tree, and no package."""

import argparse
import json
import re
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "KernelMed"


def shipped_files() -> dict[str, Path]:
    """The modules' files, by their path in Slicer's one folder of scripted modules."""
    files: dict[str, Path] = {}
    for module in re.findall(r"^add_subdirectory\((\w+)\)", (ROOT / "CMakeLists.txt").read_text("utf-8"), re.MULTILINE):
        for path in sorted((ROOT / module).rglob("*")):
            relative = path.relative_to(ROOT / module)
            left_out = any(part.startswith(".") or part in ("__pycache__", "CMakeLists.txt") for part in relative.parts)
            if path.is_file() and not left_out and files.setdefault(relative.as_posix(), path) != path:
                raise SystemExit(f"Two modules hold {relative}; installed, one would replace the other.")
    return files


def description() -> str:
    """The .s4ext file, from CMakeLists.txt and the catalog entry."""
    stated = re.findall(
        r'^set\(EXTENSION_(\w+) "([^"$]*)"\)', (ROOT / "CMakeLists.txt").read_text("utf-8"), re.MULTILINE
    )
    entry = json.loads((ROOT / f"{NAME}.json").read_text("utf-8"))
    fields = {
        "scm": "git",
        "scmurl": entry["scm_url"],
        "scmrevision": entry["scm_revision"],
        "category": entry["category"],
    }
    fields |= {key.lower(): value for key, value in stated} | {"enabled": "1"}
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def build_archive(folder: Path, slicer_version: str, mac_revision: str | None) -> Path:
    stem = f"{NAME}-Slicer-{slicer_version}" + (f"-macos-{mac_revision}" if mac_revision else "")
    top = f"{stem}/Slicer.app/Contents/Extensions-{mac_revision}/{NAME}" if mac_revision else stem
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{stem}.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.mkdir(stem)
        for name, path in shipped_files().items():
            archive.write(path, f"{top}/lib/Slicer-{slicer_version}/qt-scripted-modules/{name}")
        archive.writestr(f"{top}/share/Slicer-{slicer_version}/{NAME}.s4ext", description())
        archive.write(ROOT / "LICENSE", f"{top}/share/Slicer-{slicer_version}/LICENSE")
    return folder / f"{stem}.zip"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", help="The folder to write to.")
    parser.add_argument("--slicer-version", default="5.12", help="Slicer's major and minor version. Default: 5.12.")
    parser.add_argument("--mac-revision", help="For macOS: the revision in Slicer's About box.")
    given = parser.parse_args()
    print(build_archive(given.output, given.slicer_version, given.mac_revision))
