"""Sizes past which input is refused before it is loaded."""

import math
from collections.abc import Iterable

from kernelmed.errors import InputError

MAX_VOXELS = 1_000_000_000
MAX_BRAIN_VOXELS = 170_000_000  # in all channels together; each takes up to 70 bytes
MAX_VISIT_VOXELS = 500_000_000  # in each of two brain scans that are compared
MAX_DICOM_FILES = 100_000
MAX_TABLE_ROWS = 200_000
MAX_TABLE_CELLS = 20_000_000
MAX_TABLE_BYTES = 400_000_000


def check_voxels(sizes: Iterable[int], name: str, limit: int = MAX_VOXELS) -> None:
    count = math.prod(int(size) for size in sizes)
    if count > limit:
        raise InputError(
            "{name} has {count:,} voxels; the limit is {limit:,}. Crop or resample it.",
            name=name,
            count=count,
            limit=limit,
        )
