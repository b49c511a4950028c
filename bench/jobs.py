"""Prints the milliseconds that a started dask-jobqueue cluster takes to have its held jobs accepted."""

import asyncio
import sys
import time

from dask_jobqueue import HTCondorCluster, SLURMCluster

SYSTEMS = {
    "slurm": (SLURMCluster, {"job_extra_directives": ["--hold"]}),
    "htcondor": (HTCondorCluster, {"job_extra_directives": {"hold": "true"}, "disk": "1GiB"}),
}


async def main(system, jobs):
    cluster_class, options = SYSTEMS[system]
    scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    async with cluster_class(cores=1, memory="1GiB", scheduler_options=scheduler, asynchronous=True, **options) as cluster:
        start = time.perf_counter()
        cluster.scale(jobs=jobs)
        await cluster
        elapsed = time.perf_counter() - start
        assert sum(job.job_id is not None for job in cluster.workers.values()) == jobs
    print(elapsed * 1000)


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
