"""The parts of KernelMedLib that need the Slicer application."""
