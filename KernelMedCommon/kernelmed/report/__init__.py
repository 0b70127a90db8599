"""Self-contained HTML reports and their pictures."""

from kernelmed.report.page import Report

__all__ = ["Report"]
