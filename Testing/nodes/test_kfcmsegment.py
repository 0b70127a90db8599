from pathlib import Path

import numpy as np
import pytest
import slicer

from kernelmed.errors import InputError
from kernelmed.tissue import segment
from kernelmed.tissue.phantom import head_phantom
from KernelMedLib.edits import isEdited
from KernelMedLib.nodes import addVolume, cellsOf, imageFromVolume, maskFromNode
from KernelMedLib.results import Results
from KernelMedLib.segments import LabelStyle, addSegmentation
from KFCMSegmentLib.logic import MODULE, TissueLogic


@pytest.fixture(scope="module")
def phantom():
    return head_phantom(spacing=2.5)


def table_volumes(table):
    return [float(row[1]) for row in cellsOf(table)[1]]


def test_the_console_gives_the_librarys_result_and_leaves_the_input_alone(phantom):
    volume = addVolume(phantom.image, "head")
    output, expected = TissueLogic().segment(volume), segment(phantom.image)
    np.testing.assert_array_equal(imageFromVolume(output.labelMap, labels=True).array, expected.labels.array)
    np.testing.assert_array_equal(
        maskFromNode(output.segmentation, phantom.image, "Grey matter").array, expected.labels.array == 2
    )
    assert table_volumes(output.table) == pytest.approx(list(expected.volumes_ml.values()), abs=0.01)
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(volume), phantom.image.array)


def test_a_segment_is_the_mask_and_maps_come_on_request(phantom, scene):
    volume, inside = addVolume(phantom.image, "head"), (phantom.truth.array > 0).astype(np.uint8)
    mask = addSegmentation(phantom.truth.with_array(inside), [LabelStyle(1, "brain", (0, 255, 0))], "mask")
    output = TissueLogic().segment(volume, mask, memberships=True, bias_field=True)
    np.testing.assert_array_equal(output.result.labels.array > 0, inside)
    total = sum(slicer.util.arrayFromVolume(node) for name, node in output.maps.items() if "membership" in name)
    np.testing.assert_allclose(total, inside, atol=1e-3)
    TissueLogic().segment(volume, mask)
    assert not any(map(scene.IsNodePresent, output.maps.values()))


def test_a_result_that_serves_as_the_mask_is_not_overwritten(phantom):
    volume = addVolume(phantom.image, "head")
    first = TissueLogic().segment(volume)
    second = TissueLogic().segment(volume, first.segmentation, "wm", plain=True, classes=2)
    assert second.segmentation is not first.segmentation
    np.testing.assert_array_equal(
        maskFromNode(first.segmentation, phantom.image, "gm").array, first.result.labels.array == 2
    )


def test_corrections_are_measured_also_after_a_later_run_and_a_reload(phantom, reload_scene):
    volume = addVolume(phantom.image, "head")
    output = TissueLogic().segment(volume)
    white = (output.result.labels.array == 3).astype(np.uint8)
    white[:, :, : white.shape[2] // 2] = 0
    slicer.util.updateSegmentBinaryLabelmapFromArray(white, output.segmentation, "wm", volume)
    expected = {**output.volumes, "wm": white.sum() * 2.5**3 / 1000}
    assert TissueLogic().recomputeVolumes(output.segmentation) == pytest.approx(expected)
    assert table_volumes(output.table) == pytest.approx(list(expected.values()), abs=0.01)
    TissueLogic().segment(volume)
    reload_scene()
    kept = slicer.util.getNode("head tissues (kept)")
    assert TissueLogic().recomputeVolumes(kept) == pytest.approx(expected)
    assert "corrected by hand" in TissueLogic().resultOf(kept).warnings[-1]
    assert Results(MODULE, slicer.util.getNode("head")).record()["volumes_ml"] == output.volumes


def test_bad_input_raises_and_adds_no_node(phantom, scene):
    volume = addVolume(phantom.image.with_array(np.zeros(phantom.image.shape, np.int16)), "blank")
    count = scene.GetNumberOfNodes()
    for arguments, settings in (([volume], {}), ([None], {}), ([volume], {"method": "kmeans"})):
        with pytest.raises(InputError):
            TissueLogic().segment(*arguments, **settings)
    assert scene.GetNumberOfNodes() == count


def test_a_scene_from_the_first_release_opens_whole(scene):
    assert scene.ReadFromMRB(str(Path(__file__).parents[1] / "stored" / "scene-1.mrb"))
    results = Results(MODULE, slicer.util.getNode("blocks"))
    assert len(results.nodes()) == 4
    assert not any(map(isEdited, results.nodes()))
    assert TissueLogic().recomputeVolumes(results.find("segmentation")) == pytest.approx(
        {"class_1": 200, "class_2": 400, "class_3": 400}
    )
