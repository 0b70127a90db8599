"""A vault as ten contours of 28 radii: what the `contour` classifier, the novelty check and the class means work on."""

from __future__ import annotations

import numpy as np

from kernelmed.cranio import sphere
from kernelmed.cranio.contours import outlines
from kernelmed.cranio.frame import Frame
from kernelmed.cranio.shell import Shell
from kernelmed.learning.arrays import Floats

LEVELS = (0.05, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
AZIMUTHS = 28


def profile_of(shell: Shell, frame: Frame, has_ears: bool) -> Floats:
    """Contours (levels, azimuths, 3), in mm in the frame."""
    return np.asarray(outlines(shell, frame, LEVELS, AZIMUTHS, has_ears).points, dtype=np.float64)


def size_of(profiles: Floats) -> Floats:
    """The mean radius in mm."""
    return np.asarray(_radii(profiles).mean(axis=(-1, -2)))


def harmonics(profiles: Floats, highest: int) -> tuple[Floats, Floats]:
    """Fourier terms of each contour, free of size: those that a mirror keeps, and those whose sign it turns."""
    size = size_of(profiles)[..., None]
    radii = _radii(profiles) / size[..., None]
    waves = sphere.around(AZIMUTHS)[:, None] * np.arange(highest + 1)
    even = radii @ (np.cos(waves) * np.where(np.arange(highest + 1), 1, np.sqrt(0.5))) * (2 / AZIMUTHS)
    odd = radii @ np.sin(waves[:, 1:]) * (2 / AZIMUTHS)
    crown = profiles[..., -1, AZIMUTHS // 4, 1:] / size  # how far forward and how high the top contour lies
    lead = profiles.shape[:-3]
    return np.concatenate([even.reshape(*lead, -1), crown], axis=-1), odd.reshape(*lead, -1)


def harmonic_counts(highest: int) -> tuple[int, int]:
    return len(LEVELS) * (highest + 1) + 2, len(LEVELS) * highest


def _radii(profiles: Floats) -> Floats:
    # The point at a quarter turn is level with the place that its contour's rays start from.
    return np.asarray(np.hypot(profiles[..., 0], profiles[..., 1] - profiles[..., AZIMUTHS // 4, None, 1]))
