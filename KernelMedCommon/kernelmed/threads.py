"""Threads for NumPy, SciPy and SimpleITK work, which releases the interpreter lock."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

THREADS_VARIABLE = "KERNELMED_THREADS"

FILE_READERS = threading.Lock()
"""Held while VTK or ITK reads a file: some readers keep global state, and two PLY readers at once crash."""


def core_count() -> int:
    """The cores that this process may use, or the value of KERNELMED_THREADS."""
    stated = os.environ.get(THREADS_VARIABLE, "")
    if stated.isdigit() and int(stated) > 0:
        return int(stated)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_map(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """`function` of each item, in order, on all cores. The first error drops the items still waiting."""
    items = list(items)
    workers = min(core_count(), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, items))
