"""A generated head MRI with known tissues, for the demo, Sample Data and tests."""

from dataclasses import dataclass

import numpy as np

from kernelmed.image import Image

FIELD_OF_VIEW_MM = np.array([176.0, 212.0, 196.0])  # right, anterior, superior
BRAIN_RADII_MM = (64.0, 81.0, 60.0)
CORTEX_MM = 3.8
SULCUS_DEPTH_MM = 19.0
# Muscle and skin, fat, bone, CSF, grey matter, white matter.
_SIGNALS = {
    "t1": (400, 1150, 70, 250, 590, 800),
    "t2": (200, 420, 50, 1000, 440, 310),
    "pd": (620, 760, 80, 1000, 860, 730),
}

Point = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class HeadPhantom:
    image: Image
    truth: Image  # 0 outside, 1 CSF, 2 grey matter, 3 white matter
    bias_field: Image


def head_phantom(
    spacing: float | tuple[float, float, float] = 1.5,
    contrast: str = "t1",
    noise: float = 0.03,
    bias: float = 0.2,
    seed: int = 0,
) -> HeadPhantom:
    """A head with neck, scalp, skull, folded cortex, deep nuclei and ventricles.

    `spacing` is in mm along right, anterior and superior. `noise` is Rician, as a share of the brightest tissue, and
    `bias` about the field's range over the brain. One `seed` gives the same anatomy in t1, t2 and pd `contrast`.
    """
    steps = np.broadcast_to(spacing, 3).astype(float)
    sizes = np.round(FIELD_OF_VIEW_MM / steps).astype(int)
    affine = np.diag([*steps, 1.0])
    affine[:3, 3] = -steps * (sizes - 1) / 2 - (0, 0, 14)
    x, y, z = ((affine[axis, 3] + steps[axis] * np.arange(sizes[axis])).astype(np.float32) for axis in range(3))
    point = x[None, None, :], y[None, :, None], z[:, None, None]

    depths = _anatomy(point, np.random.default_rng(seed))
    signal = np.zeros(sizes[::-1], np.float32)
    for depth, level in zip(depths, _SIGNALS[contrast], strict=True):
        signal += (level - signal) * np.clip(0.5 + depth / float(steps.mean()), 0, 1)
    truth = sum((depth > 0).astype(np.uint8) for depth in depths[3:])

    right, front, up = (axis / radius for axis, radius in zip(point, BRAIN_RADII_MM, strict=True))
    field = np.exp(bias * (0.25 * right + 0.2 * front + 0.3 * up - 0.2 * front * front + 0.2 * right * up))
    random = np.random.default_rng([seed, list(_SIGNALS).index(contrast)])
    real, imaginary = noise * max(_SIGNALS[contrast][3:]) * random.standard_normal((2, *signal.shape), np.float32)
    image = Image(np.hypot(signal * field + real, imaginary).round().astype(np.int16), affine)
    return HeadPhantom(image, image.with_array(np.asarray(truth, np.uint8)), image.with_array(field))


def _ellipsoid(point: Point, centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
    """Roughly the depth below the surface in mm, negative outside."""
    scaled = [(axis - middle) / radius for axis, middle, radius in zip(point, centre, radii, strict=True)]
    level = np.sqrt(sum(np.square(each) for each in scaled))
    slope = np.sqrt(sum(np.square(each / radius) for each, radius in zip(scaled, radii, strict=True)))
    return np.where(slope > 0, (1 - level) * level / np.maximum(slope, 1e-9), min(radii))


def _anatomy(point: Point, random: np.random.Generator) -> list[np.ndarray]:
    """The depth into each tissue of _SIGNALS. Each is painted over those before it."""
    x, y, z = point
    mirrored = np.abs(x), y, z
    cerebrum = _ellipsoid(point, (0, 0, 0), BRAIN_RADII_MM)
    stem = _ellipsoid(point, (0, -12, -50), (11, 12, 30))
    cranium = np.maximum(cerebrum, stem) + 2.5
    head = np.maximum(cerebrum + 16, _ellipsoid(point, (0, -5, -85), (52, 58, 90)))
    fat = np.minimum(head - 2, 6.5 - head)

    gap = np.minimum(_distance_to_sulci(point, random), np.abs(x) + np.maximum(18 - z, 0))
    below_pia = np.minimum(cerebrum, gap + np.maximum(cerebrum - SULCUS_DEPTH_MM, 0) - 1.0)
    ventricles = _ellipsoid(mirrored, (10, 2, 10), (7, 32, 9))
    nuclei = _ellipsoid(mirrored, (21, 2, -8), (10, 19, 10))
    grey = np.minimum(np.maximum(below_pia, stem), -ventricles)
    white = np.minimum(np.maximum(below_pia - CORTEX_MM, stem), -np.maximum(ventricles, nuclei))
    return [head, fat, cranium + 6, cranium, grey, white]


def _distance_to_sulci(point: Point, random: np.random.Generator) -> np.ndarray:
    """Sulci are where a sum of random waves over the directions from the centre is zero."""
    radius = np.sqrt(sum(np.square(axis) for axis in point)) + 1e-3
    direction = [axis / radius for axis in point]
    waves, frequency = 16, 12.0
    total = np.zeros_like(radius)
    for heading, phase in zip(random.normal(size=(waves, 3)), random.uniform(0, 2 * np.pi, waves), strict=True):
        along = (frequency * heading / np.linalg.norm(heading)).tolist()
        total += np.sin(sum(share * axis for share, axis in zip(along, direction, strict=True)) + float(phase))
    return np.abs(total) * radius / (frequency * (waves / 3) ** 0.5)
