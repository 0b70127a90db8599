"""What each module tells Slicer about itself."""

from collections.abc import Callable, Mapping
from typing import Any

import slicer
from slicer.i18n import tr as _


def describeModule(
    module: Any, title: str, helpText: str, paper: str, samples: Mapping[str, Callable[[], Any]]
) -> None:
    """`samples` are functions, by name, that generate data and add it to the scene. They appear in Sample Data."""
    parent = module.parent
    parent.title = title
    parent.categories = ["KernelMed"]
    parent.dependencies = ["KernelMedCommon"]
    parent.contributors = ["KernelMed contributors"]
    parent.helpText = f"<p>{helpText}</p><p>{_('KernelMed is research software, not a medical device.')}</p>"
    parent.acknowledgementText = paper

    def registerSamples() -> None:
        if not hasattr(slicer.modules, "sampledata"):
            return
        import SampleData

        for name, load in samples.items():
            SampleData.SampleDataLogic.registerCustomSampleDataSource(
                category="KernelMed",
                sampleName=name,
                uris=[],
                fileNames=[],
                customDownloader=_ignoringSource(load),
                thumbnailFileName=module.resourcePath(f"Icons/{module.moduleName}.png"),
            )

    slicer.app.connect("startupCompleted()", registerSamples)


def _ignoringSource(load: Callable[[], Any]) -> Callable[[Any], Any]:
    return lambda source: load()
