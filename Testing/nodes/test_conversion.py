"""The ways in which naive node code is silently wrong."""

from types import SimpleNamespace

import numpy as np
import pytest
import slicer
import vtk
from scipy.spatial.transform import Rotation

from kernelmed.errors import InputError
from kernelmed.image import Image
from kernelmed.io.images import read_image, write_image
from kernelmed.io.masks import CLIPPED
from kernelmed.progress import Cancelled
from KernelMedLib.cases import resultsOfOthers
from KernelMedLib.edits import isEdited
from KernelMedLib.job import Job
from KernelMedLib.nodes import (
    addVolume,
    cellsOf,
    findSegment,
    imageDataOf,
    imageFromVolume,
    imagesFromSegments,
    maskFromNode,
    tableFromNode,
)
from KernelMedLib.results import CORRECTIONS, INPUTS, Results
from KernelMedLib.segments import LabelStyle, addSegmentation, surfacesOf

STYLES = [LabelStyle(1, "ball", (255, 0, 0)), LabelStyle(2, "sheet", (0, 255, 0))]
FIGURES = SimpleNamespace(summary=lambda: {"value": np.float64(1234567.891)}, settings={}, warnings=[])


def oblique(mirrored=False, shear=0.0):
    affine = np.eye(4)
    axes = np.diag([-1.1 if mirrored else 1.1, 0.9, 2.0])
    axes[1, 2] = shear
    affine[:3, :3] = Rotation.from_euler("xyz", [10, -20, 30], degrees=True).as_matrix() @ axes
    affine[:3, 3] = [-12.5, 7, 3]
    return affine


def labelled(affine=None):
    k, j, i = np.indices((20, 30, 40))
    labels = ((k - 9) ** 2 + (j - 12) ** 2 + (i - 15) ** 2 < 36).astype(np.uint8)
    labels[4:16, 5:25, 33] = 2
    return Image(labels, oblique() if affine is None else affine)


def scan(affine=None):
    labels = labelled(affine)
    return labels.with_array(labels.array.astype(np.int16) * 100)


def shift(node, offset):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def warp(node, offset):
    """A grid transform, which Slicer treats as nonlinear, that moves everything by `offset`."""
    field = vtk.vtkImageData()
    field.SetDimensions(2, 2, 2)
    field.SetOrigin(-200, -200, -200)
    field.SetSpacing(400, 400, 400)
    field.AllocateScalars(vtk.VTK_DOUBLE, 3)
    for axis in range(3):
        field.GetPointData().GetScalars().FillComponent(axis, offset[axis])
    grid = slicer.vtkOrientedGridTransform()
    grid.SetDisplacementGridData(field)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    transform.SetAndObserveTransformToParent(grid)
    node.SetAndObserveTransformNodeID(transform.GetID())


def centre(image, value):
    return image.to_world(np.argwhere(np.abs(image.array - float(value)) < 0.5 * max(value, 1) - 0.01).mean(axis=0))


@pytest.mark.parametrize("affine", [oblique(), oblique(mirrored=True), oblique(shear=0.7)])
def test_slicer_and_the_shell_place_a_file_alike(affine, logics, tmp_path):
    path = tmp_path / "tête.nrrd"
    write_image(scan(affine), path)
    in_slicer = imageFromVolume(logics["Volumes"].AddArchetypeVolume(str(path), "scan", 0))
    in_shell = read_image(path)
    np.testing.assert_array_equal(in_slicer.resampled_to(in_shell, 0).array, in_shell.array)
    np.testing.assert_allclose(centre(in_slicer, 200), centre(scan(affine), 200), atol=1e-3)
    assert in_slicer.voxel_volume == pytest.approx(1.1 * 0.9 * 2)


@pytest.mark.parametrize("move", [shift, warp])
def test_a_parent_transform_counts_once(move, reload_scene):
    volume = addVolume(scan(np.eye(4)), "scan")
    move(volume, [7, 0, -3])
    image = imageFromVolume(volume)
    np.testing.assert_allclose(centre(image, 200), centre(scan(np.eye(4)), 200) + np.array([7, 0, -3]), atol=0.1)
    labels = image.with_array(np.rint(image.array / 100).astype(np.uint8))
    Results("Test", volume).segmentation("parts", "parts", labels, STYLES, surfacesOf(labels, [1, 2]))
    reload_scene()
    volume = slicer.util.getNode("scan")
    node = Results("Test", volume).find("parts")
    assert (node.GetParentTransformNode() is volume.GetParentTransformNode()) == (move is shift)
    np.testing.assert_array_equal(maskFromNode(node, image, "sheet").array, labels.array == 2)
    assert not isEdited(node)


def displace(volume, displacements):
    """A grid transform with a (k, j, i, RAS) vector on every voxel of an unturned volume of 1 mm."""
    field, grid = imageDataOf(displacements), slicer.vtkOrientedGridTransform()
    grid.SetDisplacementGridData(field)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    transform.SetAndObserveTransformToParent(grid)
    volume.SetAndObserveTransformNodeID(transform.GetID())


@pytest.mark.parametrize("heights", [[0, 2, 4, 6, 8, 10], [0, 1, 2, 3, 6, 9]])
def test_a_tilt_correction_gives_the_true_value_at_each_place(heights):
    heights, places = np.array(heights, float), np.moveaxis(np.indices((6, 9, 8), float)[::-1], 0, -1)
    true = places * [1, 1, 0] + heights[:, None, None, None] * [0, 0.3, 1]
    volume = addVolume(Image(true @ [1, 10, 100], np.eye(4)), "scan")
    displace(volume, true - places)
    image = imageFromVolume(volume)
    assert image.shape == (6 if heights[1] == 2 else 10, 9, 8)
    expected = image.to_world(np.moveaxis(np.indices(image.shape), 0, -1)) @ [1, 10, 100]
    np.testing.assert_allclose(image.array, expected, atol=1e-3)


def test_a_transform_that_bends_the_slices_is_resampled():
    blob, bend = np.zeros((20, 20, 20), np.float32), np.zeros((20, 20, 20, 3))
    blob[9:12, 9:12, 9:12] = 200
    bend[..., 2] = np.interp(np.arange(20), [0, 8, 12, 19], [0, 3, 3, 0])
    volume = addVolume(Image(blob, np.eye(4)), "scan")
    displace(volume, bend)
    np.testing.assert_allclose(centre(imageFromVolume(volume), 200), [10, 10, 13], atol=0.3)


def test_a_large_table_is_known_to_be_edited_or_not_also_after_saving(reload_scene):
    random = np.random.default_rng(0)
    values = random.normal(size=(600, 100)) * 10.0 ** random.integers(-12, 12, (600, 100))
    rows = [[f"case {number}", *row] for number, row in enumerate(values.tolist())]
    table = Results("Test").table("many", "many", ["id", *map(str, range(100))], rows)
    assert not isEdited(table)
    before = table.GetCellText(3, 0)
    table.SetCellText(3, 0, "another")
    assert isEdited(table)
    table.SetCellText(3, 0, before)
    assert not isEdited(table)
    reload_scene()
    assert not isEdited(Results("Test").find("many"))


def test_surfaces_enclose_their_label_and_follow_the_input():
    volume = addVolume(scan(oblique(mirrored=True)), "scan")
    shift(volume, [30, 0, 0])
    labels = labelled(imageFromVolume(volume).affine)
    node = Results("Test", volume).segmentation("parts", "parts", labels, STYLES, surfacesOf(labels, [1, 2]))
    surface = vtk.vtkPolyData()
    slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentClosedSurfaceRepresentation(node, "label1", surface)
    np.testing.assert_allclose(surface.GetCenter(), centre(labels, 1), atol=0.3)
    mass = vtk.vtkMassProperties()
    mass.SetInputData(surface)
    assert mass.GetVolume() == pytest.approx((labels.array == 1).sum() * labels.voxel_volume, rel=0.08)


def test_a_thin_segment_survives_saving_on_a_sheared_grid(reload_scene):
    volume = addVolume(scan(oblique(shear=0.7)), "scan")
    labels = labelled(oblique(shear=0.7))
    results = Results("Test", volume)
    results.segmentation("parts", "parts", labels.cropped((slice(None, None, 4),) * 3), STYLES[:1])
    results.segmentation("parts", "parts", labels, STYLES)
    reload_scene()
    node = Results("Test", slicer.util.getNode("scan")).find("parts")
    assert maskFromNode(node, labels, "sheet").array.sum() == 240


def test_overlapping_segments_are_each_read_whole():
    volume = addVolume(scan(), "scan")
    node = addSegmentation(labelled(), STYLES, "outlines")
    everything = node.GetSegmentation().AddEmptySegment("", "ball")
    node.GetSegmentation().SeparateSegmentLabelmap(everything)
    slicer.util.updateSegmentBinaryLabelmapFromArray(np.ones((20, 30, 40), np.uint8), node, everything, volume)
    assert maskFromNode(node, scan(), everything).array.all()
    np.testing.assert_array_equal(maskFromNode(node, scan(), "label1").array, labelled().array == 1)
    with pytest.raises(InputError, match="Choose one segment"):
        findSegment(node, "ball")


def test_many_segments_read_together_equal_each_read_alone():
    values = np.random.default_rng(0).integers(0, 11, (5, 6, 7)).astype(np.uint8)
    values[values == 4] = 0
    node = addSegmentation(Image(values, oblique()), [LabelStyle(n, str(n), (9, 9, 9)) for n in range(1, 13)], "atlas")
    masks = imagesFromSegments(node, [f"label{n}" for n in range(1, 13)])
    assert [n for n, mask in enumerate(masks, 1) if mask is None] == [4, 11, 12]
    for n, mask in enumerate(masks, 1):
        assert mask is None or np.array_equal(mask.resampled_to(Image(values, oblique()), 0).array, values == n)


def test_empty_outside_and_clipped_masks_are_named():
    node = addSegmentation(labelled(), STYLES, "outlines")
    with pytest.raises(InputError, match="empty"):
        maskFromNode(node, scan(), node.GetSegmentation().AddEmptySegment())
    warnings = []
    maskFromNode(node, scan().cropped((slice(0, 9), slice(None), slice(None))), "ball", warnings)
    assert warnings == [CLIPPED]
    shift(node, [500, 0, 0])
    with pytest.raises(InputError, match="outside"):
        maskFromNode(node, scan(), "ball")


def test_a_surface_segment_is_read_without_changing_its_node(scene):
    sphere = vtk.vtkSphereSource()
    sphere.SetCenter(20, 15, 10)
    sphere.SetRadius(8)
    sphere.SetThetaResolution(60)
    sphere.SetPhiResolution(60)
    sphere.Update()
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetSourceRepresentationToClosedSurface()
    node.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "sphere")
    assert maskFromNode(node, scan(np.eye(4))).array.sum() == pytest.approx(4 / 3 * np.pi * 8**3, rel=0.05)
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_label_maps_and_empty_volumes_are_not_scans(scene):
    with pytest.raises(InputError, match="label map"):
        imageFromVolume(scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode"))
    with pytest.raises(InputError, match="no image"):
        imageFromVolume(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))
    with pytest.raises(InputError, match="Choose a volume"):
        imageFromVolume(None)


def test_a_colour_slice_keeps_its_axes_and_a_picture_has_no_spacing():
    pixels = np.random.default_rng(0).integers(0, 255, (1, 6, 9, 3), dtype=np.uint8)
    np.testing.assert_array_equal(imageFromVolume(addVolume(Image(pixels, np.eye(4)), "cell")).array, pixels)
    volume = slicer.util.getNode("cell")
    volume.AddDefaultStorageNode("cell.JPG")
    assert not imageFromVolume(volume).spacing_known


def test_an_image_is_a_copy_of_its_volume():
    volume = addVolume(scan(), "scan")
    imageFromVolume(volume).array[:] = 0
    assert slicer.util.arrayFromVolume(volume).max() == 200


def test_tables_and_exact_figures_survive_saving(reload_scene):
    results = Results("Test", addVolume(scan(), "scan"))
    rows = [["007", 1234567.891, None], ['é #1 "b", c', 1e-9, 0.25]]
    before = cellsOf(results.table("figures", "figures", ["id", "value", "gap"], rows))
    results.setRecord(FIGURES)
    reload_scene()
    results = Results("Test", slicer.util.getNode("scan"))
    assert cellsOf(results.find("figures")) == before
    assert tableFromNode(results.find("figures")).text("id")[0] == "007"
    assert results.record()["value"] == 1234567.891
    assert not isEdited(results.find("figures"))


def test_running_again_updates_a_result_unless_it_was_edited(reload_scene):
    def run():
        volume = slicer.util.getNode("scan")
        results = Results("Test", volume)
        return (
            volume,
            results.segmentation("parts", "parts", labelled(), STYLES),
            results.labelMap("map", "map", labelled(), STYLES),
        )

    addVolume(scan(), "scan")
    assert run() == run()
    volume, node, _ = run()
    corrected = (labelled().array == 1).astype(np.uint8)
    corrected[9, 12, 15] = 0
    slicer.util.updateSegmentBinaryLabelmapFromArray(corrected, node, "label1", volume)
    reload_scene()
    _, node, label_map = run()
    kept = slicer.util.getNode("scan parts (kept)")
    np.testing.assert_array_equal(maskFromNode(kept, scan(), "ball").array, corrected)
    assert maskFromNode(node, scan(), "ball").array.sum() == corrected.sum() + 1
    assert slicer.util.getNodesByClass("vtkMRMLLabelMapVolumeNode") == [label_map]
    assert label_map.GetDisplayNode().GetColorNode().GetColorName(2) == "sheet"


def test_results_are_filed_under_their_own_input(scene):
    first, second = addVolume(scan(), "scan"), addVolume(scan(), "scan")
    hierarchy = scene.GetSubjectHierarchyNode()
    study = hierarchy.CreateStudyItem(hierarchy.GetSceneItemID(), "study")
    hierarchy.CreateItem(study, first)
    table = Results("Test", first).table("figures", "figures", ["a"], [[1]])
    assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(table)) == study
    assert Results("Test", second).find("figures") is None
    assert resultsOfOthers(second) == [table]
    scene.RemoveNode(first)
    assert Results("Test").find("figures") is None


@pytest.mark.parametrize("mirrored", [False, True])
def test_figures_are_outdated_by_edits_but_not_by_saving_or_moving_the_case(mirrored, scene, reload_scene):
    labels = labelled(oblique(mirrored))
    volume, mask = addVolume(labels, "scan"), addSegmentation(labels, STYLES, "mask")
    results = Results("Test", volume, inputs=[mask])
    results.segmentation("parts", "parts", labels, STYLES)
    results.setRecord(FIGURES)
    reload_scene()
    volume, mask = slicer.util.getNode("scan"), slicer.util.getNode("mask")
    results = Results("Test", volume)
    assert results.changes() == set()
    shift = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(shift, np.eye(4) + 7 * np.eye(4, k=3))
    mask.SetAndObserveTransformNodeID(shift.GetID())
    assert results.changes() == {INPUTS}
    for node in (volume, results.find("parts")):
        node.SetAndObserveTransformNodeID(shift.GetID())
    assert results.changes() == set()
    results.find("parts").GetSegmentation().RemoveSegment("label2")
    assert results.changes() == {CORRECTIONS}
    results.setRecord(FIGURES)
    assert results.changes() == set()
    volume.SetSpacing(2, 2, 2)
    assert results.changes() == {INPUTS}


def test_a_box_resized_during_the_run_outdates_its_figures(scene):
    box = scene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    box.SetSize(10, 10, 10)
    results = Results("Test", addVolume(scan(), "scan"), inputs=[box])
    box.SetSize(10, 5, 10)
    results.setRecord(FIGURES)
    assert results.changes() == {INPUTS}


def test_a_job_whose_input_is_gone_writes_nothing(scene):
    volume, written = addVolume(scan(), "scan"), []
    job = Job(lambda progress: scene.RemoveNode(volume), written.append, [volume, None])
    with pytest.raises(Cancelled):
        job.run()
    assert not written
