"""Boxes: in pixels, or in space as Slicer's ROI markups."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kernelmed.errors import InputError
from kernelmed.image import Image
from kernelmed.io.markups import boxes_in
from kernelmed.io.masks.segment import Segment

CLIPPED = "Part of the box lies outside the image and was left out."


def pixel_box(text: str, image: Image, warnings: list[str]) -> Segment:
    """The box "left top width height", or for a volume "i j k width height depth", counted from 0."""
    words = re.split(r"[\s,;]+", text.strip())
    if len(words) != (4 if image.shape[0] == 1 else 6) or not all(re.fullmatch(r"-?\d{1,9}", word) for word in words):
        raise InputError(
            "A box is left,top,width,height in whole pixels, or i,j,k,width,height,depth in a volume, not '{text}'.",
            text=text,
        )
    start, size = np.array(words, int).reshape(2, -1)[:, ::-1]
    if len(words) == 4:
        start, size = np.r_[0, start], np.r_[1, size]
    low, high = start.clip(0, image.shape), (start + size).clip(0, image.shape)
    if (high <= low).any():
        raise InputError("The box is empty or lies outside the image.")
    if (high - low != size).any():
        warnings.append(CLIPPED)
    return replace(Segment.from_mask("box", np.ones(high - low, bool), origin=low.tolist()), boxed=True)


def world_box(name: str, image: Image, centre: np.ndarray, edges: np.ndarray, warnings: list[str]) -> Segment:
    """The pixels whose centres lie in a box. `centre` is in RAS, and each row of `edges` is one edge as a vector."""
    middle = image.to_index(centre)
    edges = image.to_index(centre + edges) - middle
    kept = [axis for axis, length in enumerate(image.shape) if length > 1]
    if len(kept) == 2:
        # On a picture, the box's thickness and its distance from the plane mean nothing.
        edges = edges[np.argsort(np.linalg.norm(edges[:, kept], axis=1))[1:]]
    middle, edges = middle[kept], edges[:, kept]
    if abs(np.linalg.det(edges)) < 1e-9:
        raise InputError("The box '{name}' has no size.", name=name)
    lengths = np.array(image.shape)[kept]
    corners = middle + np.array(list(itertools.product((-0.5, 0.5), repeat=len(kept)))) @ edges
    start, stop = np.ceil(corners.min(axis=0) - 1e-6), np.floor(corners.max(axis=0) + 1e-6) + 1
    low, high = start.clip(0, lengths).astype(int), stop.clip(0, lengths).astype(int)
    if (high <= low).any():
        raise InputError("The box is empty or lies outside the image.")
    if (low != start).any() or (high != stop).any():
        warnings.append(CLIPPED)
    offsets = np.ix_(*(np.arange(*span) - at for *span, at in zip(low, high, middle, strict=True)))
    mask = np.ones(high - low, bool)
    for weights in np.linalg.inv(edges).T:
        along = sum(offset * weight for offset, weight in zip(offsets, weights, strict=True))
        mask &= (along >= -0.5 - 1e-9) & (along < 0.5 - 1e-9)
    shape, origin = np.ones(3, int), np.zeros(3, int)
    shape[kept], origin[kept] = mask.shape, low
    return replace(Segment.from_mask(name, mask.reshape(shape), origin=origin.tolist()), boxed=True)


def markup_boxes(document: Mapping[str, Any], image: Image, warnings: list[str]) -> list[Segment]:
    """The boxes of a .mrk.json file."""
    if image.source is not None and image.source.slices[0].position is None:
        raise InputError(
            "Slicer shows a radiograph at its own pixel size or at 1 mm, and a saved box does not say which. "
            "Save the region as a segmentation, or give --box in pixels."
        )
    if image.correction is not None:  # the boxes were placed on the image as Slicer shows it
        image = image.moved(np.linalg.inv(image.correction))
    image = image.moved(np.diag([*image.dpi_pixel, 1, 1]))
    return [world_box("box", image, centre, edges, warnings) for centre, edges in boxes_in(document)]
