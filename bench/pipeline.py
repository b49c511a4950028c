"""Prints the seconds that stages of sleeping tasks take under dask-jobqueue's adapt, at its defaults."""

import json
import sys
import time

from dask_jobqueue import SLURMCluster
from distributed import Client


def main(name, stages, cores, max_jobs):
    scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"cores": cores, "processes": 1, "memory": "1GiB", "worker_extra_args": ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]}
    with SLURMCluster(job_name=name, scheduler_options=scheduler, **options) as cluster, Client(cluster) as client:
        cluster.adapt(maximum_jobs=max_jobs)
        start = time.perf_counter()
        for count, seconds in stages:
            client.gather(client.map(time.sleep, [seconds] * count, pure=False))
        print(time.perf_counter() - start)


main(**json.loads(sys.argv[1]))
