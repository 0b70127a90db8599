import io
import json
import struct
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image as Pillow
from PIL import ImageOps

from kernelmed.errors import InputError
from kernelmed.image import LPS_TO_RAS, Image
from kernelmed.io.images import read_geometry, read_image, write_image
from kernelmed.io.masks import read_mask

GREY = np.random.default_rng(0).integers(0, 256, (24, 32), np.uint8)
LESION = np.zeros(GREY.shape, np.uint8)
LESION[:8, 8:24] = LESION[8:16, 8:16] = 255


def tagged(orientation):
    exif = Pillow.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_pictures_stand_as_viewers_show_them(tmp_path, suffix, orientation):
    Pillow.fromarray(GREY).save(path := tmp_path / f"film{suffix}", exif=tagged(orientation))
    with Pillow.open(io.BytesIO(path.read_bytes())) as picture:
        upright = np.asarray(ImageOps.exif_transpose(picture))
    np.testing.assert_array_equal(read_image(path).array[0], upright)
    assert read_geometry(path).grid.shape[1:] == upright.shape[:2] == GREY.shape[:: -1 if 4 < orientation < 9 else 1]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_find_the_lesion_on_a_turned_photograph(tmp_path, orientation):
    Pillow.fromarray(LESION).save(tmp_path / "film.jpg", quality=100, exif=tagged(orientation))
    image = read_image(tmp_path / "film.jpg")
    bright = (image.array > 127).astype(np.uint8)
    Pillow.fromarray(bright[0] * 255).save(tmp_path / "from-a-viewer.png")
    write_image(Image(LESION[None], LPS_TO_RAS @ np.diag([0.3, 0.3, 1, 1])), tmp_path / "from-slicer.nrrd")
    write_image(image.with_array(bright), tmp_path / "our-own.nrrd")
    names = ["from-a-viewer.png", "from-slicer.nrrd", "our-own.nrrd"]
    if orientation > 4:  # their size shows that these were made without the turn
        Pillow.fromarray(LESION).save(tmp_path / "as-stored.png")
        outline = {"points": [[8, 0], [24, 0], [24, 8], [16, 8], [16, 16], [8, 16]]}
        (tmp_path / "as-stored.json").write_text(json.dumps({"shapes": [outline], "imageWidth": 32, "imageHeight": 24}))
        names += ["as-stored.png", "as-stored.json"]
    for name in names:
        np.testing.assert_array_equal(read_mask(tmp_path / name, image).array > 0, bright, err_msg=name)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P", "I;16"])
@pytest.mark.parametrize(("name", "kind"), [("a.png", "PNG"), ("a.tif", "TIFF"), ("a.jpg", "PNG"), ("a", "TIFF")])
def test_dpi_alpha_and_the_suffix_change_nothing(tmp_path, mode, name, kind):
    Pillow.fromarray(GREY).convert(mode).save(tmp_path / name, kind, dpi=(300, 300))
    image = read_image(tmp_path / name).grey()
    np.testing.assert_array_equal(image.array[0], GREY)
    assert not image.spacing_known


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
def test_one_bit(tmp_path, suffix):
    Pillow.fromarray(LESION > 0).save(tmp_path / f"mask{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"mask{suffix}").array[0], LESION)


@pytest.mark.parametrize(("steps", "count"), [([1, 4], 1), ([4, 1], 1), ([1, 2, 4], 1), ([1, 1, 1, 8], 3)])
def test_a_tiff_is_its_full_size_pages(tmp_path, steps, count):
    first, *rest = (Pillow.fromarray(GREY[::step, ::step]) for step in steps)
    first.save(tmp_path / "film.tif", save_all=True, append_images=rest)
    np.testing.assert_array_equal(read_image(tmp_path / "film.tif").array, [GREY] * count)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("colour.png", np.dstack([GREY] * 3) * np.uint16([255, 100, 3])),
        ("colour.tif", np.dstack([GREY] * 3) * np.uint16([255, 100, 3])),
        ("grey.png", GREY * np.uint16(251)),
        ("signed.tif", GREY * np.int16(-100)),
        ("float.tif", GREY / np.float32(7)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_deep_pixels_keep_their_values(tmp_path, name, pixels):
    sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=pixels.ndim == 3), tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name).array[0], pixels)


def test_deep_grey_with_alpha(tmp_path):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    grey = GREY * np.uint16(251)
    rows = b"".join(b"\0" + np.column_stack([row, ~row]).astype(">u2").tobytes() for row in grey)
    chunks = {b"IHDR": struct.pack(">2I5B", 32, 24, 16, 4, 0, 0, 0), b"IDAT": zlib.compress(rows), b"IEND": b""}
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks.items()))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png").array[0], grey)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("writer", ["ITK", "ITK, signed bytes", "Pillow, big-endian", "Pillow, BigTIFF"])
def test_a_cut_tiff_stack_never_passes_for_a_shorter_one(tmp_path, writer):
    stack, path = np.stack([GREY[:4, :4] // 2] * 3), tmp_path / "stack.tif"
    if writer.startswith("ITK"):
        sitk.WriteImage(sitk.GetImageFromArray(stack.astype("i1" if "signed" in writer else "u1")), path)
    else:
        first, *others = map(Pillow.fromarray, stack.astype(">u2" if "endian" in writer else "u1"))
        first.save(path, save_all=True, append_images=others, big_tiff="BigTIFF" in writer)
    np.testing.assert_array_equal(read_image(path).array, stack)
    content = path.read_bytes()
    for length in range(8, len(content) - 60, 7):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="cut short"):
            read_image(path)
