"""How many worker processes this machine has room for."""

import os
from contextlib import suppress
from pathlib import Path

import joblib
import psutil

# Each process takes a share of the cores, and beyond this many they only take more memory.
MOST_PROCESSES = 4
# For the command itself and for each worker, with a table of up to MOST_CELLS.
BYTES_PER_PROCESS, MOST_CELLS = 2 * 2**30, 100_000
# In a container, psutil tells the host's memory. These are the limits of cgroups 2 and 1.
CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def processes_with_room(cells: int) -> int:
    """For a table of so many cells. Whoever sets the number of threads has shared out the cores."""
    if cells > MOST_CELLS or "OMP_NUM_THREADS" in os.environ:
        return 1
    cores = joblib.cpu_count(only_physical_cores=True)
    return int(max(1, min(cores, MOST_PROCESSES, _free_bytes() // BYTES_PER_PROCESS - 1)))


def _free_bytes() -> int:
    limits = [psutil.virtual_memory().available]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # No limit is written as "max".
            limits.append(int(path.read_text()))
    return int(min(limits))
