"""Triangle surfaces in PLY, STL, OBJ and VTP files."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kernelmed.errors import InputError
from kernelmed.threads import FILE_READERS

MESH_SUFFIXES = (".ply", ".stl", ".obj", ".vtp")
MAX_MESH_BYTES = 1 << 30
MAX_TRIANGLES = 10_000_000
_PLY_BYTES = {
    name: size
    for size, names in (
        (1, b"char uchar int8 uint8"),
        (2, b"short ushort int16 uint16"),
        (4, b"int uint float int32 uint32 float32"),
        (8, b"double float64"),
    )
    for name in names.split()
}
_LPS = np.array([-1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface: `points` (n, 3) in RAS mm, and `triangles` (m, 3) indexing them."""

    points: NDArray[np.float64]
    triangles: NDArray[np.intp]

    def transformed(self, matrix: NDArray[Any]) -> Mesh:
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
    if not _is_whole(path, header):
        raise InputError("The surface {name} is damaged or empty.", name=path.name)
    reader, _writer = _reader_and_writer(path.suffix.lower())
    failures: list[str] = []
    for source in (reader, reader.GetExecutive()):
        source.AddObserver("ErrorEvent", lambda _source, event: failures.append(event))
    reader.SetFileName(str(path))
    with FILE_READERS:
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


def _is_whole_ply(content: bytes) -> bool:
    """Whether a PLY file holds all that its header promises. VTK's reader crashes on one that does not."""
    header, _, body = content.partition(b"end_header")
    body = body.partition(b"\n")[2]
    elements: list[tuple[int, list[list[bytes]]]] = []
    for words in map(bytes.split, header.splitlines()):
        if words[:1] == [b"element"]:
            elements.append((int(words[2]), []))
        elif words[:1] == [b"property"]:
            elements[-1][1].append(words[1:-1])
    if not header.startswith(b"ply") or not elements:
        return False
    if b"format ascii" in header:
        body = body.strip()
        last = body.rpartition(b"\n")[2].split()
        is_list = next(kinds for count, kinds in reversed(elements) if count)[0][0] == b"list"
        return body.count(b"\n") + 1 >= sum(count for count, _ in elements) and (
            not is_list or len(last) > int(last[0])
        )
    order: Literal["big", "little"] = "big" if b"binary_big_endian" in header else "little"
    position = 0
    for count, kinds in elements:
        sizes = [[_PLY_BYTES[kind] for kind in words if kind != b"list"] for words in kinds]
        if all(len(size) == 1 for size in sizes):
            position += count * sum(size[0] for size in sizes)
            continue
        if len(body) - position == count * sum(size[0] + 3 * sum(size[1:]) for size in sizes):
            position = len(body)  # nothing but triangles
            continue
        for size in itertools.chain.from_iterable(itertools.repeat(sizes, min(count, len(body) + 1))):
            position += size[0] + sum(size[1:]) * int.from_bytes(body[position : position + size[0]], order)
    return position <= len(body)


def _is_whole(path: Path, header: bytes) -> bool:
    if path.suffix.lower() == ".stl" and not header.lstrip().startswith(b"solid"):
        return path.stat().st_size >= 84 + 50 * int.from_bytes(header[80:84], "little")
    try:
        return path.suffix.lower() != ".ply" or _is_whole_ply(path.read_bytes())
    except (ValueError, LookupError, StopIteration):
        return False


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
