"""What T2 and PD need beyond T1: there bone, dura and vessels look like white matter, and so does the darker cortex."""

import numpy as np

from kernelmed.image import Image
from kernelmed.tissue.anatomy.placing import Placement
from kernelmed.tissue.anatomy.voxels import on_grid, within

BRIGHTENED = 0.7  # of the way from CSF to grey matter, up to which a voxel holds some CSF
MIXING_MM = 2.0
CORTEX_MM = 3.0
NO_TISSUE = 0.3  # grey-white gaps darker than white matter
NO_WHITE = 0.3


def clear_of_fluid(grey: np.ndarray, fluid: np.ndarray, lead: np.ndarray, region: Image) -> np.ndarray:
    """Of the voxels numbered `grey`, those that no bright CSF is mixed into. `fluid` numbers those of pure CSF."""
    purest, usual = np.median(lead[fluid]), np.median(lead[grey])
    wet = on_grid(lead < purest + BRIGHTENED * (usual - purest), region.array)
    return np.asarray(grey[~within(wet, MIXING_MM, region.spacing)[region.array][grey]])


def near_surface(fluid: np.ndarray, region: Image) -> np.ndarray:
    """Within the cortex's thickness of CSF or of the region's edge, where darkness is no sign of white matter."""
    return np.asarray(within(on_grid(fluid, region.array) | ~region.array, CORTEX_MM, region.spacing)[region.array])


def without_signal(gaps_past_white: np.ndarray, placed: Placement) -> np.ndarray:
    """Bone, dura and vessels, which count as CSF as they do on T1. Iron makes the nuclei as dark."""
    dark = (gaps_past_white > NO_TISSUE) & (placed.white < NO_WHITE)
    dark[placed.deep] = False
    return np.asarray(dark)
