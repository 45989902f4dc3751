"""Prints how many tasks that do nothing HyperQueue runs in a second.

The arguments are the number of tasks and the number of slots.
"""

import sys
import tempfile
import time
from pathlib import Path

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


def rate(tasks: int, slots: int, folder: Path) -> float:
    with LocalCluster(str(folder), WorkerConfig(cores=slots)) as cluster:
        client = cluster.client()
        job = Job(default_workdir=folder)
        for _ in range(tasks):
            job.program(["/usr/bin/true"])
        start = time.monotonic()
        client.wait_for_jobs([client.submit(job)])
        return tasks / (time.monotonic() - start)


with tempfile.TemporaryDirectory() as scratch:
    print(rate(int(sys.argv[1]), int(sys.argv[2]), Path(scratch)))
