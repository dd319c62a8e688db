"""The memory that some work takes at its peak."""

import os
import pathlib
import re

# With this, freed tensors go back to the system, so the peak is that of live memory.
ENV = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536"}


def mebibytes_for(work):
    """And what it gives. The process must have been started in ENV."""

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1])

    pathlib.Path("/proc/self/clear_refs").write_text("5")
    before, result = peak(), work()
    return (peak() - before) / 1024, result
