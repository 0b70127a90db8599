"""Finding the opisthion: the back rim of the foramen magnum."""

from __future__ import annotations

import numpy as np

from kernelmed.cranio import sphere
from kernelmed.cranio.shell import Shell
from kernelmed.cranio.sphere import Array
from kernelmed.cranio.symmetry import Plane

# Degrees from the nasion, downwards and back, as seen from the middle of the vault.
_SWEEP = np.arange(150, 25, -0.5)
_FARTHEST_RIM, _NEAREST_RIM = 130, 70
_NARROWEST_FORAMEN, _WIDEST_FORAMEN = 11, 48


def find_opisthion(inner: Shell, midline: Plane, nasion: Array) -> Array | None:
    """Follow the occipital bone down the midline to the first gap too wide for a suture, with bone all round it."""
    origin = midline.project(inner.centre)
    forward = sphere.unit(midline.project(nasion) - origin)
    sweep = np.radians(_SWEEP)[:, None]
    rays = np.cos(sweep) * forward - np.sin(sweep) * np.cross(midline.normal, forward)
    radii = inner.reach(origin, rays)
    wall = origin + rays * radii[:, None]
    bony = np.mean([inner.sees(wall + offset * midline.normal) for offset in (-3, -1.5, 0, 1.5, 3)], axis=0) > 0.5
    edges = np.flatnonzero(np.diff(bony))
    for rim, far_rim in zip(edges, edges[1:], strict=False):
        middle = wall[(rim + far_rim) // 2]
        if (
            bony[rim]
            and _NEAREST_RIM < _SWEEP[rim] < _FARTHEST_RIM
            and _NARROWEST_FORAMEN < _SWEEP[rim] - _SWEEP[far_rim] < _WIDEST_FORAMEN
            and all(inner.sees(middle + side * 0.36 * inner.size * midline.normal) for side in (-1, 1))
        ):
            # The rim's tip lies a little beyond the last of the inner table that the rays meet.
            return np.asarray(wall[rim] + 0.03 * inner.size * rays[rim])
    return None
