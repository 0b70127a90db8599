"""One case of a cohort. Local workers and Dask both run `run_case`, on tasks and outcomes of plain JSON."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from kernelmed import __version__
from kernelmed.cli.command import Arguments, load_command
from kernelmed.errors import InputError
from kernelmed.io.output import REPORT_FILE, RESULT_FILE, CaseResult, plain, read_record, stage_result, staged
from kernelmed.progress import silent

OVERLAY_FILE = "overlay.jpg"
OUTDATED_FILE = "result.outdated.json"
_COMPANIONS = {
    ".mhd": (".raw", ".zraw"),
    ".nhdr": (".raw", ".raw.gz"),
    ".hdr": (".img", ".img.gz"),
    ".img": (".hdr",),
    ".nii": (".json",),
}


class Task(TypedDict):
    command: str
    values: dict[str, Any]
    inputs: list[str]
    input_options: list[str]
    protected: list[str]
    folder: str
    report: bool


class Outcome(TypedDict):
    status: Literal["done", "kept", "failed"]
    rows: list[dict[str, Any]]
    warnings: list[str]
    error: str


def run_case(task: Task) -> Outcome:
    """Run the case unless its folder already holds the whole result of the same input and settings."""
    try:
        folder, fingerprint = Path(task["folder"]), _fingerprint(task)
        if _is_current(folder, fingerprint, task["report"]):
            return _outcome("kept", folder)
        _compute(task, folder, fingerprint)
        return _outcome("done", folder)
    except InputError as error:
        return failure(task, str(error))
    except Exception as error:  # one bad case must not stop the rest
        return failure(task, f"{type(error).__name__}: {error}")


def failure(task: Task, cause: str) -> Outcome:
    """An earlier result stays on disk, but no longer passes for the current one."""
    record = Path(task["folder"], RESULT_FILE)
    if record.is_file():
        record.replace(record.with_name(OUTDATED_FILE))
    for path in sorted(task["inputs"], key=len, reverse=True):  # folders often name the patient
        cause = cause.replace(path, Path(path).name)
    return {"status": "failed", "rows": [], "warnings": [], "error": cause}


def _compute(task: Task, folder: Path, fingerprint: str) -> None:
    command, arguments = load_command(task["command"]), Arguments(task["values"])
    arguments.check_required(command)
    result = cast("CaseResult", command.run(arguments, silent))
    rows = plain(result.row())
    with staged(folder, map(Path, task["protected"])) as staging:
        if (picture := result.overlay()) is not None:
            picture = picture.convert("RGB")
            picture.thumbnail((640, 400))
            picture.save(staging / OVERLAY_FILE, quality=85)
        extra = {"cohort": {"fingerprint": fingerprint, "rows": rows if isinstance(rows, list) else [rows]}}
        stage_result(result, staging, task["report"], extra)
    (folder / OUTDATED_FILE).unlink(missing_ok=True)


def _outcome(status: Literal["done", "kept"], folder: Path) -> Outcome:
    record = read_record(folder)
    return {"status": status, "rows": record["cohort"]["rows"], "warnings": record["warnings"], "error": ""}


def _is_current(folder: Path, fingerprint: str, report: bool) -> bool:
    record = read_record(folder)
    if record.get("cohort", {}).get("fingerprint") != fingerprint or (report and REPORT_FILE not in record["files"]):
        return False
    # A file that is there stays, even if its size has changed: the user may have corrected it.
    return all((folder / name).is_file() and (folder / name).stat().st_size for name in record["files"])


def _fingerprint(task: Task) -> str:
    """A digest of the settings and of the inputs' content, so that a moved or touched file is not redone."""
    values = {name: "file" if name in task["input_options"] else value for name, value in task["values"].items()}
    digest = hashlib.sha256(json.dumps([__version__, task["command"], values], sort_keys=True).encode())
    for given in map(Path, task["inputs"]):
        for path in _files_of(given, Path(task["folder"]).parent):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _files_of(path: Path, output: Path) -> list[Path]:
    if path.is_dir():
        holds_output = output.is_relative_to(path)
        return sorted(
            file for file in path.rglob("*") if file.is_file() and not (holds_output and file.is_relative_to(output))
        )
    unpacked = Path(path.name.removesuffix(".gz"))
    companions = [path.with_name(unpacked.stem + suffix) for suffix in _COMPANIONS.get(unpacked.suffix.lower(), ())]
    return [file for file in (path, *companions) if file.is_file()]
