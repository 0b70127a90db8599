"""Times one peer, in its own environment. Arguments: its name, its threads and an .npz of pictures. Prints JSON."""

import json
import logging
import os
import sys
import time
from collections.abc import Callable

import numpy as np

BINS = 32
Measure = Callable[[], dict[str, float]]


def pyradiomics(picture: np.ndarray, mask: np.ndarray, threads: int) -> Measure:
    import radiomics
    import SimpleITK as sitk
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    radiomics.setVerbosity(logging.ERROR)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    extractor = RadiomicsFeatureExtractor(binCount=BINS, additionalInfo=False)
    extractor.disableAllFeatures()
    for family in ("firstorder", "glcm", "glrlm", "glszm", "ngtdm"):
        offered = radiomics.getFeatureClasses()[family].getFeatureNames()
        # These two are not IBSI features, and KernelMed does not compute them.
        wanted = [name for name, deprecated in offered.items() if not deprecated and name not in ("MCC", "TotalEnergy")]
        extractor.enableFeaturesByName(**{family: wanted})
    images = sitk.GetImageFromArray(picture), sitk.GetImageFromArray(mask)
    return lambda: extractor.execute(*images)


def pictologics(picture: np.ndarray, mask: np.ndarray, threads: int) -> Measure:
    os.environ.update(PICTOLOGICS_DISABLE_WARMUP="1", NUMBA_NUM_THREADS=str(threads))
    from pictologics import set_num_threads
    from pictologics.features.intensity import calculate_intensity_features
    from pictologics.features.texture import calculate_all_texture_features
    from pictologics.preprocessing import apply_mask, discretise_image

    set_num_threads(threads)
    volume, inside = picture[..., None].astype(float), mask[..., None]

    def measure() -> dict[str, float]:
        levels = discretise_image(volume, "FBN", inside, n_bins=BINS)
        texture = calculate_all_texture_features(levels, inside, BINS, families=["glcm", "glrlm", "glszm", "ngtdm"])
        return calculate_intensity_features(apply_mask(volume, inside)) | texture

    return measure


def main() -> None:
    peer, threads, archive = sys.argv[1:]
    measured = {}
    for name, picture in np.load(archive).items():
        mask = np.pad(np.ones(np.subtract(picture.shape, 2), np.uint8), 1)
        measure = {"pyradiomics": pyradiomics, "pictologics": pictologics}[peer](picture, mask, int(threads))
        features, times = measure(), []  # The first call, which may compile, is not timed.
        for _ in range(5):
            start = time.perf_counter()
            measure()
            times.append(time.perf_counter() - start)
        measured[name] = {"seconds": min(times), "features": {key: float(value) for key, value in features.items()}}
    print(json.dumps(measured))


if __name__ == "__main__":
    main()
