"""Kernel methods for medical images: the Slicer-free core of the KernelMed extension."""

__version__ = "0.3.0"

DISCLAIMER = "KernelMed is research software, not a medical device."
