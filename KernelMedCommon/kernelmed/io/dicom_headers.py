"""Finding the slices in DICOM files and sorting them into series."""

import datetime
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.valuerep import DT, TM

from kernelmed.errors import InputError
from kernelmed.limits import MAX_DICOM_FILES

_DAY = 86400.0


@dataclass(frozen=True, eq=False)
class Slice:
    """One frame of one file. Positions and directions are LPS."""

    path: Path
    header: pydicom.Dataset
    frame: int
    position: NDArray[np.float64] | None
    directions: NDArray[np.float64]
    spacing: tuple[float, float] | None
    rescale: tuple[float, float]
    number: int


def find_series(path: Path) -> dict[str, list[Slice]]:
    """The image series in a file or under a folder, by series number. Other files are passed over."""
    files = (
        list(islice((file for file in path.rglob("*") if file.is_file()), MAX_DICOM_FILES + 1))
        if path.is_dir()
        else [path]
    )
    if len(files) > MAX_DICOM_FILES:
        raise InputError(
            "The folder holds more than {limit:,} files. Choose the series' own folder.", limit=MAX_DICOM_FILES
        )
    groups: dict[tuple[Any, ...], list[list[Slice]]] = defaultdict(list)
    seen = set()
    for file in sorted(files):
        for found in _read_slices(file):
            header = found.header
            series = header.get("SeriesInstanceUID")
            identity = (series, header.get("SOPInstanceUID") or file, found.frame, str(found.position))
            if identity in seen:  # a second copy of the same file
                continue
            seen.add(identity)
            stacks = groups[series, header.Rows, header.Columns, str(header.get("EchoNumbers"))]
            for stack in stacks:
                if found.position is not None and np.allclose(stack[0].directions, found.directions, atol=1e-3):
                    stack.append(found)
                    break
            else:
                stacks.append([found])
    return _by_number([stack for stacks in groups.values() for stack in stacks])


def describe(stack: Sequence[Slice]) -> str:
    header = stack[0].header
    parts = [
        header.get("Modality"),
        header.get("SeriesDescription"),
        f"{len(stack)} x {header.Rows} x {header.Columns}",
    ]
    return ", ".join(str(part) for part in parts if part)


def pixel_spacing(header: pydicom.Dataset) -> tuple[float, float] | None:
    """The distances between rows and between columns in mm, or None where the tags are missing or zero."""
    for keyword in ("PixelSpacing", "ImagerPixelSpacing"):
        values = np.atleast_1d(np.array(header.get(keyword) or [], dtype=float))
        if values.size in (1, 2) and (values > 0).all():
            return float(values[0]), float(values[-1])
    return None


def tracer_of(header: pydicom.Dataset) -> str | None:
    return str(_injection(header).get("Radiopharmaceutical") or "") or None


def seconds_after_injection(header: pydicom.Dataset) -> float | None:
    injection = _injection(header)
    injected = injection.get("RadiopharmaceuticalStartDateTime")
    start = DT(injected).time() if injected else TM(injection.get("RadiopharmaceuticalStartTime") or "")
    acquired = TM(header.get("AcquisitionTime") or "")
    if start is None or acquired is None:
        return None
    # Only the time of day is trusted, as anonymisers shift dates. A scan may start just before the injection.
    return (_seconds(acquired) - _seconds(start) + 3600) % _DAY - 3600


def _seconds(time: datetime.time) -> float:
    return time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6


def _injection(header: pydicom.Dataset) -> pydicom.Dataset:
    return (header.get("RadiopharmaceuticalInformationSequence") or [pydicom.Dataset()])[0]


def _by_number(stacks: list[list[Slice]]) -> dict[str, list[Slice]]:
    numbers = [int(stack[0].header.get("SeriesNumber") or 0) for stack in stacks]
    totals, taken, named = Counter(numbers), Counter[int](), {}
    for number, stack in sorted(zip(numbers, stacks, strict=True), key=lambda pair: pair[0]):
        taken[number] += 1
        named[f"{number}.{taken[number]}" if totals[number] > 1 else str(number)] = stack
    return named


def _read_slices(path: Path) -> list[Slice]:
    with path.open("rb") as file:
        start = file.read(132)
    # Old scanners write no preamble, and start at once with group 2 or 8.
    marked = start[128:] == b"DICM"
    if not marked and start[:2] not in (b"\x02\x00", b"\x08\x00"):
        return []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # pydicom's warnings quote tag values, which may identify the patient
            header = pydicom.dcmread(path, defer_size=4096, force=True)
            if _has_whole_pixels(header, path):
                return list(_slices_of(header, path))
            sop_class = header.file_meta.get("MediaStorageSOPClassUID")
            if "Rows" not in header and not (sop_class and "Image Storage" in sop_class.name):
                return []  # a report, a directory or the like
            if sop_class and "Spectroscopy" in sop_class.name:
                return []
    except InputError:
        raise
    except Exception:  # pydicom raises many kinds of error on a damaged file
        if not marked:
            return []
    raise InputError("The DICOM file {name} is damaged or cut short.", name=path.name)


def _has_whole_pixels(header: pydicom.Dataset, path: Path) -> bool:
    pixels: Any = header.get_item("PixelData", keep_deferred=True)
    if pixels is None or "Rows" not in header:
        return False
    syntax = header.file_meta.get("TransferSyntaxUID")
    if pixels.length == 0xFFFFFFFF or (syntax and syntax.is_transfer_syntax and syntax.is_deflated):
        return True  # pydicom has read these to their end
    return bool(pixels.value_tell + pixels.length <= path.stat().st_size)


def _slices_of(header: pydicom.Dataset, path: Path) -> Iterator[Slice]:
    count = int(header.get("NumberOfFrames") or 1)
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    if count > 1 and len(per_frame) != count:
        # Such as an ultrasound loop: it is listed, and refused only if chosen.
        yield Slice(path, header, 0, None, np.eye(3)[:2], None, (1.0, 0.0), 0)
        return
    shared = list(header.get("SharedFunctionalGroupsSequence") or [])
    for frame in range(count):
        groups = [per_frame[frame], *shared] if per_frame else shared
        position = _macro(header, groups, "PlanePositionSequence").get("ImagePositionPatient")
        directions = _macro(header, groups, "PlaneOrientationSequence").get("ImageOrientationPatient")
        rescale = _macro(header, groups, "PixelValueTransformationSequence")
        yield Slice(
            path=path,
            header=header,
            frame=frame,
            position=np.array(position, float) if position else None,
            directions=np.array(directions if directions and any(directions) else np.eye(3)[:2], float).reshape(2, 3),
            spacing=pixel_spacing(_macro(header, groups, "PixelMeasuresSequence")),
            rescale=(float(rescale.get("RescaleSlope") or 1), float(rescale.get("RescaleIntercept") or 0)),
            number=int(header.get("InstanceNumber") or 0) + frame,
        )


def _macro(header: pydicom.Dataset, groups: list[pydicom.Dataset], keyword: str) -> pydicom.Dataset:
    """Enhanced files keep in functional groups what classic files keep at the top level."""
    return next((group[keyword][0] for group in groups if group.get(keyword)), header)
