"""Time and peak memory from the shell at each stated limit. They should all fit into 16 GB."""

import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cranio import photograph
from harness import DATA, enlarged, print_table, run_measured, run_parts, write_feature_table
from kernelmed.image import Image, bounding_box
from kernelmed.io.images import read_image, write_image
from kernelmed.io.meshes import MAX_TRIANGLES, write_mesh
from kernelmed.learning.folds import MAX_CASES, MAX_CLASSES
from kernelmed.learning.training import MAX_FEATURES
from kernelmed.limits import MAX_BRAIN_VOXELS, MAX_TABLE_CELLS, MAX_VISIT_VOXELS, MAX_VOXELS
from kernelmed.multimodal.planted import planted_cohort
from kernelmed.multimodal.tables.region_tables import MAX_MODALITIES, MAX_REGIONS
from kernelmed.multimodal.tables.study import MAX_FEATURES as MAX_REGION_FEATURES
from kernelmed.multimodal.tables.study import MAX_SUBJECTS
from kernelmed.regions.features.patch import MAX_PATCH_PIXELS
from kernelmed.tissue.intensity.histogram import MAX_CHANNELS

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))
from support.multimodal_images import cerebra

# An input in words, and the command that takes it.
Runs = Iterator[tuple[str, list[Any]]]

NEARLY = 0.99
ALL_MAPS = ["--memberships", "--corrected", "--bias-field"]
# Memory peaks within one fold. Five outer folds train on 80% of the cases, as the default does.
ONE_ROUND = ["--repeats", 1, "--inner-folds", 2]


def _with_voxels(image: Image, count: float, path: Path, kind: type = np.float32) -> str:
    return enlarged(image, NEARLY * count / image.array.size, path, kind)


def brain(folder: Path) -> Runs:
    """The worst case: a stripped scan that the brain fills."""
    scan, file = read_image(DATA / "patients/miccai/1009_t1.nii.gz"), folder / "t1.nrrd"
    scan = scan.cropped(bounding_box(scan.array, 2))
    size = _with_voxels(scan, MAX_BRAIN_VOXELS, file)
    yield f"{size}, all maps", ["segment", file, *ALL_MAPS]
    yield f"{size}, plain", ["segment", file, "--plain", *ALL_MAPS]
    cerebra(DATA).save(folder / "atlas")
    yield size, ["ad", "features", file, "--atlas", folder / "atlas"]
    size = _with_voxels(scan, MAX_BRAIN_VOXELS / MAX_CHANNELS, file)
    yield f"{MAX_CHANNELS} channels of {size}", ["segment", file, *["--channel", file] * (MAX_CHANNELS - 1), *ALL_MAPS]
    size = _with_voxels(read_image(DATA / "patients/aomic/s1_t1.mgz"), MAX_VISIT_VOXELS, file)
    yield f"twice {size}", ["atrophy", file, file]


def images(folder: Path) -> Runs:
    file = folder / "image.nrrd"
    size = _with_voxels(read_image(DATA / "cranio/ct/invesalius_cranium.nii.gz"), MAX_VOXELS, file)
    yield size, ["cranio", "classify", file]
    yield f"twice {size}", ["cranio", "compare", file, file]
    scan = read_image(file)
    mask = np.zeros(scan.shape, np.uint8)
    mask[tuple(slice(side // 2, side // 2 + 100) for side in scan.shape)] = 1
    write_image(scan.with_array(mask), folder / "mask.nrrd")
    del scan, mask
    yield size, ["region", "features", file, "--mask", folder / "mask.nrrd", "--preset", "radiomics"]


def region(folder: Path) -> Runs:
    """Noise, which has the most zones and runs."""
    side = int((NEARLY * MAX_PATCH_PIXELS) ** (1 / 3))
    noise = np.random.default_rng(0).normal(0, 100, (side,) * 3).astype(np.int16)
    write_image(Image(noise, np.diag([0.5, 0.5, 0.5, 1])), folder / "image.nrrd")
    words = ["region", "features", folder / "image.nrrd", "--resolution", 0]
    yield f"{noise.size / 1e6:.0f} M pixels, bone", words
    yield (
        f"{noise.size / 1e6:.0f} M pixels, radiomics, 8 wavelet bands",
        [*words, "--preset=radiomics", "--filter=wavelet:coif1:1"],
    )


def mesh(folder: Path) -> Runs:
    head = photograph(int((NEARLY * MAX_TRIANGLES / 4) ** 0.5))
    write_mesh(head, folder / "head.ply")
    yield f"{len(head.triangles) / 1e6:.0f} M faces", ["cranio", "classify", folder / "head.ply"]


def tables(folder: Path) -> Runs:
    for rows, features in (
        (MAX_CASES, MAX_TABLE_CELLS // MAX_CASES - 3),
        (MAX_TABLE_CELLS // MAX_FEATURES - 3, MAX_FEATURES),
    ):
        write_feature_table(folder / "table.csv", rows, features)
        yield f"{rows:,} rows, {features:,} features", ["region", "train", folder / "table.csv", *ONE_ROUND]


def classes(folder: Path) -> Runs:
    """The SVM, which has a machine for each pair of classes."""
    write_feature_table(folder / "table.csv", MAX_CASES, 20, MAX_CLASSES)
    words = ["region", "train", folder / "table.csv", *ONE_ROUND, "--method=svm"]
    yield f"{MAX_CASES:,} rows, {MAX_CLASSES} classes", words


def modalities(folder: Path) -> Runs:
    """The saved model's search is the largest: on every row, with the default inner folds."""
    for count in (MAX_REGION_FEATURES // MAX_REGIONS, MAX_MODALITIES):
        names, regions = [f"m{number}" for number in range(count)], MAX_REGION_FEATURES // count
        planted_cohort(regions, 12, MAX_SUBJECTS, names, effect=0.2).write(folder)
        given = [f"--modality={name}={folder / name}.csv" for name in names]
        words = [
            "ad",
            "train",
            *given,
            "--labels",
            folder / "labels.csv",
            "--repeats=1",
            "--folds=2",
            "--sparsities=0.5",
        ]
        yield f"{MAX_SUBJECTS:,} rows, {count} modalities of {regions:,} regions", words


def _rows(make_runs: Callable[[Path], Runs]) -> Iterator[list[Any]]:
    with tempfile.TemporaryDirectory() as name:
        for number, (size, words) in enumerate(make_runs(Path(name))):
            command = [sys.executable, "-m", "kernelmed", *words, "-o", Path(name, str(number))]
            seconds, megabytes, _ = run_measured(command)
            job = " ".join(word for word in words[:2] if isinstance(word, str))
            yield [job, size, round(seconds), f"{megabytes / 1000:.1f}"]


def measure(make_runs: Callable[[Path], Runs]) -> None:
    print_table("At the limits", ["Job", "Input", "Seconds", "Peak GB"], _rows(make_runs))


if __name__ == "__main__":
    parts = (brain, images, region, mesh, tables, classes, modalities)
    run_parts({each.__name__: functools.partial(measure, each) for each in parts}, __doc__)
