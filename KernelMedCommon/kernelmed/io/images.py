"""Image files and DICOM folders."""

import gzip
import io
import math
import os
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from kernelmed.errors import InputError
from kernelmed.image import Image
from kernelmed.io.formats import NIFTI_SUFFIXES, PICTURE_SUFFIXES, VOLUME_SUFFIXES
from kernelmed.io.frames import Frames, with_bids_times
from kernelmed.io.itk import LPS_TO_RAS, affine_of, cause_of, to_sitk
from kernelmed.io.masks import align_mask
from kernelmed.limits import check_voxels
from kernelmed.threads import FILE_READERS


def read_image(path: str | os.PathLike[str], series: str | None = None) -> Image:
    """One volume or picture. `series` chooses, by number or description, in a DICOM folder that holds several."""
    images = _read(Path(path), series, timed=False).images
    if len(images) > 1:
        raise InputError(
            "{name} is 4D: it holds {count} volumes (time points, echoes or layers). Save the one to use on its own.",
            name=Path(path).name,
            count=len(images),
        )
    return images[0]


def read_frames(path: str | os.PathLike[str], series: str | None = None) -> Frames:
    """Every volume of a 3D or 4D image, timed by its DICOM tags or its BIDS sidecar."""
    return _read(Path(path), series, timed=True)


def read_mask(path: str | os.PathLike[str], reference: Image, warnings: list[str] | None = None) -> Image:
    """A mask or label map on the grid of `reference`. If part of it is cut off, `warnings` gains a line."""
    return align_mask(read_image(path), reference, warnings)


def write_image(image: Image, path: str | os.PathLike[str]) -> None:
    """Write NRRD, NIfTI, MHA or, for one slice, PNG or TIFF, by the file's suffix."""
    name = Path(path).name.lower()
    converted = to_sitk(image)
    directions = np.reshape(converted.GetDirection(), (3, 3))
    if name.endswith(NIFTI_SUFFIXES) and not np.allclose(directions.T @ directions, np.eye(3), atol=1e-4):
        raise InputError("NIfTI would lose this image's shear (gantry tilt). Save it as NRRD or MHA.")
    if name.endswith(PICTURE_SUFFIXES) and image.shape[0] == 1:
        converted = sitk.GetImageFromArray(sitk.GetArrayViewFromImage(converted)[0], isVector=image.is_colour)
    try:
        sitk.WriteImage(converted, os.fspath(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"{Path(path).name} could not be written: {cause_of(error)}.") from None


def _read(path: Path, series: str | None, timed: bool) -> Frames:
    if not path.exists():
        raise InputError("{name} does not exist.", name=path)
    if path.is_dir() or not path.name.lower().endswith(PICTURE_SUFFIXES + VOLUME_SUFFIXES):
        from kernelmed.io.dicom import read_dicom

        return read_dicom(path, series)
    with FILE_READERS:
        images = _read_file(path)
    return with_bids_times(images, path) if timed else Frames(images)


def _read_file(path: Path) -> list[Image]:
    name = path.name.lower()
    if name.endswith(".png") and (grey := _grey_with_alpha(path)) is not None:
        return [grey]
    reader = sitk.ImageFileReader()
    reader.SetFileName(os.fspath(path))
    try:
        reader.ReadImageInformation()
        check_voxels([*reader.GetSize(), reader.GetNumberOfComponents()], path.name)
        if name.endswith(NIFTI_SUFFIXES):
            _check_nifti_length(path, reader)
        elif name.endswith((".jpg", ".jpeg")):
            _check_jpeg(path)
        loaded = reader.Execute()
    except RuntimeError as error:
        raise InputError(
            "{name} is damaged, cut short or not an image: {cause}.", name=path.name, cause=cause_of(error)
        ) from None
    array = sitk.GetArrayFromImage(loaded)
    if array.dtype.kind == "c" or loaded.GetDimension() > 4:
        raise InputError("{name} holds complex values or more than four dimensions.", name=path.name)
    if loaded.GetDimension() == 2:
        array = array[np.newaxis]
    components = loaded.GetNumberOfComponentsPerPixel()
    if name.endswith(PICTURE_SUFFIXES):
        # Alpha is dropped, and so is dpi, which says nothing about the size of the anatomy.
        array = array[..., :3] if components > 2 else array
        return [Image(np.ascontiguousarray(array), LPS_TO_RAS, spacing_known=False)]
    affine = affine_of(loaded)
    if loaded.GetDimension() == 4:
        return [Image(volume, affine) for volume in array]
    layered = loaded.HasMetaDataKey("Segment0_ID")
    if components == 1 or (components == 3 and array.dtype == np.uint8 and not layered):
        return [Image(array, affine)]
    return [Image(np.ascontiguousarray(volume), affine) for volume in np.moveaxis(array, -1, 0)]


def _check_nifti_length(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK fills the missing part of a truncated NIfTI file with zeros and raises nothing."""
    sizes = [int(reader.GetMetaData(f"dim[{axis}]")) for axis in range(1, int(reader.GetMetaData("dim[0]")) + 1)]
    expected = int(float(reader.GetMetaData("vox_offset"))) + math.prod(sizes) * int(reader.GetMetaData("bitpix")) // 8
    length = path.stat().st_size
    if path.suffix.lower() == ".gz":
        with path.open("rb") as file:
            file.seek(-4, io.SEEK_END)
            if int.from_bytes(file.read(), "little") == expected % 2**32:  # gzip ends with the unpacked length
                return
        try:
            with gzip.open(path) as unpacked:
                length = unpacked.seek(expected)
        except (EOFError, OSError, zlib.error):
            length = 0
    if length < expected:
        raise InputError("{name} is cut short: part of its voxels are missing.", name=path.name)


def _grey_with_alpha(path: Path) -> Image | None:
    """The one kind of PNG that SimpleITK cannot read."""
    from PIL.PngImagePlugin import PngImageFile

    try:
        with PngImageFile(path) as picture:
            if picture.mode != "LA":
                return None
            check_voxels(picture.size, path.name)
            return Image(np.array(picture.getchannel("L"))[np.newaxis], LPS_TO_RAS, spacing_known=False)
    except (OSError, SyntaxError):
        return None  # ITK names the cause


def _check_jpeg(path: Path) -> None:
    """ITK paints the missing part of a truncated JPEG file grey and raises nothing."""
    from PIL.JpegImagePlugin import JpegImageFile

    try:
        with JpegImageFile(path) as picture:
            picture.draft("L", (1, 1))
            picture.load()
    except (OSError, SyntaxError):
        raise InputError("{name} is cut short: part of its voxels are missing.", name=path.name) from None
