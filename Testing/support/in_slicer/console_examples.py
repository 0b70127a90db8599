"""Argument: a file of examples, which run with names that Slicer's console has."""

import runpy
import sys

import slicer
import vtk

runpy.run_path(sys.argv[1], {"slicer": slicer, "vtk": vtk, "getNode": slicer.util.getNode})
