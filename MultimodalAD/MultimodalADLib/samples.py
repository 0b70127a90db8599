"""Generated data to try the module on."""

from pathlib import Path
from typing import Any

from kernelmed import multimodal
from kernelmed.io.tables import Table, write_csv
from kernelmed.progress import Progress
from KernelMedLib.job import Job
from KernelMedLib.nodes import addVolume
from MultimodalADLib.inputs import SAMPLE_PET, SYNTHETIC

SAMPLE_COHORT = "Synthetic cohort.csv"


def sampleJob() -> Job[Any, Any]:
    """A synthetic patient's T1, which is returned, and PET."""
    from kernelmed.multimodal.phantom import Subject, make_subject

    def apply(subject: Subject) -> Any:
        t1, pet = addVolume(subject.t1, "Synthetic patient T1"), addVolume(subject.pet, "Synthetic patient FDG PET")
        t1.SetAttribute(SYNTHETIC, "yes")
        t1.SetNodeReferenceID(SAMPLE_PET, pet.GetID())
        return t1

    return Job(lambda progress: make_subject(), apply)


def sampleCohortJob(folder: str) -> Job[Table, Path]:
    """A table of features and labels, whose model can classify the synthetic patient."""
    from kernelmed.multimodal.phantom import make_atlas, make_cohort, make_subject

    def compute(progress: Progress) -> Table:
        subject = make_subject()
        return make_cohort(multimodal.extract_features(subject.t1, subject.pet, make_atlas(), progress=progress))

    def apply(cohort: Table) -> Path:
        write_csv(Path(folder, SAMPLE_COHORT), cohort.columns, cohort.rows)
        return Path(folder, SAMPLE_COHORT)

    return Job(compute, apply)
