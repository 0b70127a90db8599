"""Each module's sample loads from the Sample Data module."""

import slicer

sources = slicer.modules.sampleDataSources["KernelMed"]
assert len({source.thumbnailFileName for source in sources}) == 4
slicer.util.selectModule("SampleData")
for source in sources:
    slicer.mrmlScene.Clear()
    assert "synthetic" in source.sampleName.lower()
    slicer.util.findChild(slicer.modules.SampleDataWidget.parent, f"{source.sampleName}PushButton").click()
    assert slicer.util.getNodes("*ynthetic*"), source.sampleName
