"""Input past a limit is refused before it fills the memory."""

import os
import subprocess
import sys
import zipfile

import pytest

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")


def huge_image(path):
    path.write_text("NRRD0004\ntype: float\ndimension: 3\nsizes: 2000 2000 2000\nendian: little\nencoding: gzip\n\n")
    return ["segment", path]


def large_brain(path):
    path.write_text("NRRD0004\ntype: float\ndimension: 3\nsizes: 600 600 600\nendian: little\nencoding: gzip\n\n")
    return ["segment", path]


def long_table(path):
    path.write_text("id,image\n" + "a,b\n" * 10_000_000)
    return ["segment", "--cohort", path]


def wide_table(path):
    path.write_text("id," * 30_000_000)
    return ["segment", "--cohort", path]


def inflating_model(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("manifest.npy", "w") as member,
    ):
        for _ in range(60):
            member.write(bytes(10_000_000))
    return ["region", "classify", path.with_name("any.png"), "--model", path]


@pytest.mark.parametrize(
    ("make", "name", "cause"),
    [
        (huge_image, "image.nrrd", "the limit is"),
        (large_brain, "image.nrrd", "the limit is 170,000,000"),
        (long_table, "cohort.csv", "too large"),
        (wide_table, "cohort.csv", "not a readable table"),
        (inflating_model, "model.npz", "too large"),
    ],
)
def test_refusal_under_a_memory_cap(tmp_path, make, name, cause):
    run = subprocess.run(
        [sys.executable, "-m", "kernelmed", *make(tmp_path / name), "-o", tmp_path / "out"],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20,) * 2),
        capture_output=True,
        text=True,
    )
    assert (run.returncode, cause in run.stderr) == (2, True), run.stderr
