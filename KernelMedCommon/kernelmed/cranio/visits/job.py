"""The job: two scans of one child become the change between them."""

from __future__ import annotations

from kernelmed.cranio.classifier.model import ShapeModel
from kernelmed.cranio.job import classify_head
from kernelmed.cranio.measure.measurements import VOLUME, Values, measure
from kernelmed.cranio.result import CranioResult
from kernelmed.cranio.settings import ComparisonSettings, CranioSettings
from kernelmed.cranio.surfaces.head import BONE, SKIN
from kernelmed.cranio.surfaces.sources import Points, Source
from kernelmed.cranio.visits.alignment import align_visits
from kernelmed.cranio.visits.growth import growth_maps
from kernelmed.cranio.visits.result import HeadComparison
from kernelmed.errors import InputError
from kernelmed.image import Image
from kernelmed.progress import Progress, part, silent

_WORST_MISMATCH_MM = 2.0
_SHRUNK = 0.98


def compare_heads(
    before: Source,
    after: Source,
    landmarks: Points = None,
    after_landmarks: Points = None,
    settings: ComparisonSettings = ComparisonSettings(),
    model: ShapeModel | None = None,
    progress: Progress = silent,
) -> HeadComparison:
    """Align two CTs, segments or surfaces of one child, or their files, and measure what has changed."""
    earlier = _visit("earlier", before, landmarks, settings, model, part(progress, 0, 0.45))
    later = _visit("later", after, after_landmarks, settings.later(), model, part(progress, 0.45, 0.9))
    if _are_of_two_patients(earlier, later) and not settings.same_person:
        raise InputError(
            "By their DICOM headers, the two scans are of different patients. "
            "If one child has two ids, confirm that with --same-person."
        )
    progress(0.9, "Aligning the visits")
    shared = [name for name in earlier.surfaces if name in later.surfaces]
    if not shared:
        raise InputError("One scan shows only skin and the other only bone, so they cannot be compared.")
    first, second = earlier.head.surfaces, later.head.surfaces
    rigid = BONE if BONE in shared else SKIN
    alignment = align_visits(first[rigid], earlier.pose, second[rigid], later.pose)
    surfaces: dict[str, tuple[Values, Values]] = {}
    for name in shared:
        old, new = (
            measure(visit.head.surfaces[name], frame, settings.planes, name == SKIN)
            | {VOLUME: visit.surfaces[name][VOLUME]}
            for visit, frame in ((earlier, alignment.before), (later, alignment.after))
        )
        for values, visit in ((old, earlier), (new, later)):
            if visit.surfaces[name]["flattening_level"] is None:
                values["flattening_level"] = None
        surfaces[name] = old, new
    maps = growth_maps(first[shared[0]], second[shared[0]], alignment, shared[0] == SKIN)
    warnings = [f"Both scans: {each}" for each in earlier.warnings if each in later.warnings]
    warnings += [f"Earlier scan: {each}" for each in earlier.warnings if each not in later.warnings]
    warnings += [f"Later scan: {each}" for each in later.warnings if each not in earlier.warnings]
    if alignment.mismatch_mm > _WORST_MISMATCH_MM:
        warnings.append(
            f"The skull bases and faces still differ by {alignment.mismatch_mm:.1f} mm after alignment. Check the "
            "landmarks, and that both scans are of the same child."
        )
    if maps.size_ratio < _SHRUNK:
        warnings.append("The later head is smaller than the earlier. Check the order of the scans.")
    return HeadComparison(earlier, later, alignment, surfaces, maps, settings, warnings)


def _visit(
    which: str, source: Source, points: Points, settings: CranioSettings, model: ShapeModel | None, progress: Progress
) -> CranioResult:
    try:
        result = classify_head(source, points, settings, model, progress)
    except InputError as error:
        raise InputError("The {which} scan: {cause}", which=which, cause=str(error)) from error
    if not result.pose.is_measurable:
        raise InputError("The {which} scan: {cause}", which=which, cause=result.pose.doubt)
    return result


def _are_of_two_patients(earlier: CranioResult, later: CranioResult) -> bool:
    first, second = (visit.scan.source if isinstance(visit.scan, Image) else None for visit in (earlier, later))
    return first is not None and second is not None and first.is_other_patient(second)
