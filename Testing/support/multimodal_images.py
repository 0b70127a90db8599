"""The public atlas and subject, and the scores that the tests and the benchmark share."""

import numpy as np

from kernelmed.io.images import read_image
from kernelmed.io.tables import read_table
from kernelmed.multimodal.atlas import Atlas, read_region_names

STRIPPED_TEMPLATE = "mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"
TEMPLATE_WITH_SKULL = "mni152_2009c_sym_T1_withskull_fsconformed.nii.gz"
_LEFT_OF = {49: 10, 53: 17, 54: 18}  # FreeSurfer's thalamus, hippocampus and amygdala


def cerebra(data, template=STRIPPED_TEMPLATE):
    folder = data / "ad" / "atlas"
    labels, names = read_image(folder / "CerebrA_dseg_1mm.nii.gz"), read_region_names(folder / "CerebrA_dseg.tsv")
    return Atlas.from_images(read_image(folder / template), labels, names)


def dice_against_freesurfer(data, labels):
    """Mean Dice of CerebrA labels on subject1, by the atlas's own mapping to FreeSurfer's numbers."""
    table = read_table(data / "ad" / "atlas" / "CerebrA_dseg.tsv")
    lookup = np.zeros(103, int)
    for label, side, right in zip(
        table.text("label"), table.text("hemi"), table.numbers("mindboggle mapping"), strict=True
    ):
        left = right - 1000 if right > 2000 else _LEFT_OF.get(int(right), 0)
        lookup[int(label)] = left if side == "L" else right
    truth = read_image(data / "ad" / "t1" / "subject1_aparc+aseg.nii.gz").resampled_to(labels, order=0).array
    either = (truth > 0) | (labels.array > 0)
    ours, theirs = lookup[labels.array[either].astype(int)], truth[either].astype(int)
    sizes = np.bincount(ours, minlength=3000) + np.bincount(theirs, minlength=3000)
    dice = 2 * np.bincount(ours[ours == theirs], minlength=3000) / np.maximum(sizes, 1)
    groups = {"hippocampus": [17, 53], "amygdala": [18, 54], "thalamus": [10, 49], "cortex": lookup[lookup > 1000]}
    return {name: float(dice[members].mean()) for name, members in groups.items()}
