"""Slicer's real scene and nodes, without the application."""

from types import SimpleNamespace

import pytest

slicer = pytest.importorskip("slicer", reason="slicer-core is not installed")

LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Terminologies": "vtkSlicerTerminologiesModuleLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Transforms": "vtkSlicerTransformLogic",
}


@pytest.fixture(scope="session")
def logics(tmp_path_factory):
    import slicer.util

    temporary = str(tmp_path_factory.mktemp("slicer"))
    slicer.mrmlScene = slicer.vtkMRMLScene()
    cache, manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(temporary)
    manager.SetCacheManager(cache)
    slicer.mrmlScene.SetDataIOManager(manager)
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(slicer.mrmlScene)
    application.SetTemporaryPath(temporary)
    made = {"Application": application}
    for name, class_name in LOGICS.items():
        logic = made[name] = getattr(slicer, class_name)()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(slicer.mrmlScene)
        application.SetModuleLogic(name, logic)
    slicer.modules = SimpleNamespace(
        **{name.lower(): SimpleNamespace(logic=lambda each=each: each) for name, each in made.items()}
    )
    return made


@pytest.fixture(autouse=True)
def scene(logics):
    slicer.mrmlScene.Clear()
    return slicer.mrmlScene


@pytest.fixture
def reload_scene(scene, tmp_path):
    """Saves the scene as a bundle, closes it and opens the bundle."""

    def reload():
        bundle = str(tmp_path / "scène.mrb")
        assert scene.WriteToMRB(bundle)
        scene.Clear()
        assert scene.ReadFromMRB(bundle)

    return reload
