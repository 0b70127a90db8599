"""The segmentation's part of `kernelmed demo`."""

from pathlib import Path

from kernelmed.io.output import write_result
from kernelmed.progress import Progress, part, silent
from kernelmed.tissue.job import segment
from kernelmed.tissue.phantom import head_phantom


def run_demo(folder: Path, report: bool = True, progress: Progress = silent) -> None:
    progress(0.0, "Generating a synthetic head")
    result = segment(head_phantom().image, progress=part(progress, 0.3, 1.0))
    result.warnings.append("This head is synthetic.")
    write_result(result, folder, report)
