import numpy as np
import pytest

from kernelmed.image import Image
from kernelmed.io.images import write_image


@pytest.fixture
def write_blocks():
    """Writes a volume of three plain blocks, of which the first has `depth` slices of 100 voxels of 1 mL."""

    def write(path, depth=2):
        levels = np.repeat([10, 50, 90], [depth, 4, 4])[:, None, None] + np.indices((10, 10)).sum(axis=0) % 3
        write_image(Image(levels.astype(np.int16), np.diag([10.0, 10, 10, 1])), path)
        return path

    return write
