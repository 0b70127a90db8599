"""Triangle surfaces in PLY, STL, OBJ and VTP files."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelmed.errors import InputError

MESH_SUFFIXES = (".ply", ".stl", ".obj", ".vtp")
MAX_MESH_BYTES = 1 << 30
MAX_TRIANGLES = 10_000_000
_LPS = np.array([-1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface: `points` (n, 3) in RAS mm, and `triangles` (m, 3) indexing them."""

    points: NDArray[np.float64]
    triangles: NDArray[np.intp]

    def transformed(self, matrix: NDArray[np.float64]) -> Mesh:
        """The surface moved by a 4x4 matrix."""
        return Mesh(self.points @ matrix[:3, :3].T + matrix[:3, 3], self.triangles)


def is_mesh_file(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in MESH_SUFFIXES


def read_mesh(path: str | os.PathLike[str]) -> Mesh:
    """Read a surface. As in Slicer, it is in mm and LPS unless the file says `SPACE=RAS`."""
    path = Path(path)
    if not path.is_file():
        raise InputError("The surface {name} does not exist.", name=path.name)
    if not is_mesh_file(path):
        raise InputError("{name} is not a PLY, STL, OBJ or VTP file.", name=path.name)
    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError("The surface {name} is larger than 1 GB. Decimate it.", name=path.name)
    with path.open("rb") as file:
        header = file.read(4096)
    _check_complete(path, header)
    reader, _writer = _reader_and_writer(path.suffix.lower())
    failures: list[str] = []
    for source in (reader, reader.GetExecutive()):
        source.AddObserver("ErrorEvent", lambda _source, event: failures.append(event))
    reader.SetFileName(str(path))
    reader.Update()
    data = reader.GetOutput()
    if failures or data.GetNumberOfPoints() == 0:
        raise InputError("The surface {name} is damaged or empty.", name=path.name)
    mesh = from_polydata(data)
    space = data.GetFieldData().GetAbstractArray("SPACE")
    if space is not None and space.IsA("vtkStringArray") and space.GetNumberOfValues():
        header = f"SPACE={space.GetValue(0)}".encode()
    return mesh if b"SPACE=RAS" in header else Mesh(mesh.points * _LPS, mesh.triangles)


def write_mesh(mesh: Mesh, path: str | os.PathLike[str], scalars: dict[str, NDArray[np.float64]] | None = None) -> None:
    """Write a surface in LPS, as Slicer does. Only VTP keeps the `scalars` of its points."""
    _reader, writer = _reader_and_writer(Path(path).suffix.lower())
    writer.SetInputData(to_polydata(Mesh(mesh.points * _LPS, mesh.triangles), scalars))
    writer.SetFileName(str(path))
    if not writer.Write():
        raise OSError(f"Could not write {Path(path).name}.")


def from_polydata(data: Any) -> Mesh:
    """Copy the polygons and strips of a vtkPolyData as triangles, in its own coordinates."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter

    cells = data.GetNumberOfPolys() + data.GetNumberOfStrips()
    if cells == 0:
        raise InputError("The surface has no faces. A point cloud must be meshed first.")
    if cells > MAX_TRIANGLES:
        raise InputError("The surface has more than {limit} faces. Decimate it.", limit=MAX_TRIANGLES)
    points = vtk_to_numpy(data.GetPoints().GetData()).astype(np.float64)
    corners = vtk_to_numpy(data.GetPolys().GetConnectivityArray())
    if corners.size and (corners.min() < 0 or corners.max() >= len(points)):
        raise InputError("The surface is damaged: its faces name points that it does not have.")
    if data.GetNumberOfStrips() or data.GetPolys().IsHomogeneous() != 3:
        triangulate = vtkTriangleFilter()
        triangulate.SetInputData(data)
        triangulate.Update()
        corners = vtk_to_numpy(triangulate.GetOutput().GetPolys().GetConnectivityArray())
    return Mesh(points, corners.astype(np.intp).reshape(-1, 3))


def to_polydata(mesh: Mesh, scalars: dict[str, NDArray[np.float64]] | None = None) -> Any:
    """A vtkPolyData with the same coordinates, and arrays of one value a point."""
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

    points, cells, data = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(mesh.points.astype(np.float32), deep=True))
    cells.SetData(3, numpy_to_vtk(mesh.triangles.astype(np.int64).ravel(), deep=True))
    data.SetPoints(points)
    data.SetPolys(cells)
    for name, values in (scalars or {}).items():
        array = numpy_to_vtk(values.astype(np.float32), deep=True)
        array.SetName(name)
        data.GetPointData().AddArray(array)
        data.GetPointData().SetActiveScalars(name)
    return data


def _check_complete(path: Path, header: bytes) -> None:
    """Refuse a PLY that holds less than its header promises: VTK's reader would trust the counts."""
    if path.suffix.lower() != ".ply":
        return
    counts = dict(re.findall(rb"element\s+(vertex|face)\s+(\d+)", header))
    vertices, faces = int(counts.get(b"vertex", 0)), int(counts.get(b"face", 0))
    if b"format ascii" in header:
        with path.open("rb") as file:
            complete = sum(1 for _line in file) > vertices + faces + 7
    else:
        complete = path.stat().st_size >= 12 * vertices + 7 * faces
    if not header.startswith(b"ply") or not complete:
        raise InputError("The surface {name} is damaged or empty.", name=path.name)


def _reader_and_writer(suffix: str) -> tuple[Any, Any]:
    if suffix == ".ply":
        from vtkmodules.vtkIOPLY import vtkPLYReader, vtkPLYWriter

        return vtkPLYReader(), vtkPLYWriter()
    if suffix == ".vtp":
        from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPolyDataWriter

        return vtkXMLPolyDataReader(), vtkXMLPolyDataWriter()
    from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkOBJWriter, vtkSTLReader, vtkSTLWriter

    if suffix == ".obj":
        return vtkOBJReader(), vtkOBJWriter()
    if suffix != ".stl":
        raise InputError("A surface is saved as PLY, STL, OBJ or VTP, not {suffix}.", suffix=suffix)
    writer = vtkSTLWriter()
    writer.SetFileTypeToBinary()
    return vtkSTLReader(), writer
