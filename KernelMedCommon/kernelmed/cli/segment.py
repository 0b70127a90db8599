"""`kernelmed segment`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kernelmed.cli.command import SERIES, Arguments, Command, Option
from kernelmed.progress import Progress
from kernelmed.tissue.settings import SegmentSettings

if TYPE_CHECKING:
    from kernelmed.tissue.result import Segmentation


def _run(arguments: Arguments, progress: Progress) -> Segmentation:
    from kernelmed.io.images import read_image
    from kernelmed.tissue.job import segment

    settings, mask = arguments.settings(SegmentSettings), arguments.optional_path("mask")
    return segment(
        arguments.image(),
        settings,
        progress,
        channels=[read_image(path) for path in arguments.paths("channel")],
        mask=None if mask is None else read_image(mask),
    )


SEGMENT = Command(
    options=(
        Option("image", "A head MRI, usually T1: an image file or a DICOM folder.", positional=True, required=True),
        Option("channel", "A further image of the same head, registered to it.", metavar="IMAGE", repeat=True),
        Option("mask", "The region to segment. Without it the brain is found automatically."),
        SERIES,
    ),
    settings=(SegmentSettings,),
    run=_run,
    per_case=True,
    describe=lambda result: result.describe(),
)
