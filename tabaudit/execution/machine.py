"""How many worker processes this machine has room for."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import joblib
import psutil

# Each process takes a share of the cores, and beyond this many they only take more memory.
MOST_PROCESSES = 4
# For the command itself and for each worker, with a table of up to MOST_CELLS.
BYTES_PER_PROCESS, MOST_CELLS = 2 * 2**30, 100_000
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def processes_with_room(cells: int) -> int:
    """For a table of so many cells. Whoever sets the number of threads has shared out the cores."""
    if cells > MOST_CELLS or "OMP_NUM_THREADS" in os.environ:
        return 1
    cores = joblib.cpu_count(only_physical_cores=True)
    # Not the free memory: a run that goes on later must share out the cores as before.
    memory = min([psutil.virtual_memory().total, *_memory_limits()])
    return int(max(1, min(cores, MOST_PROCESSES, memory // BYTES_PER_PROCESS - 1)))


def _memory_limits() -> Iterator[int]:
    """Those of a container or a batch job on Linux, which psutil does not see."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for line in lines:
        own = Path(line.split(":", 2)[2].lstrip("/"))
        for group in (own, *own.parents):
            # In version 2, and in version 1.
            for path in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # No limit is written as "max".
                    yield int((CGROUPS / path).read_text())
