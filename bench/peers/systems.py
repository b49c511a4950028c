"""Each peer behind one interface, at its best settings. A method that a peer lacks leaves out the workloads that need it."""

import functools
import logging
import os
from concurrent.futures import as_completed

import tasks

LOOPBACK = "127.0.0.1"


class Peer:
    def get(self, future):
        return future.result()

    def gather(self, futures):
        return [self.get(future) for future in futures]

    def map(self, fn, items, *args, **options):
        return [self.submit(fn, item, *args, **options) for item in items]


class Dask(Peer):
    retrying = {"retries": 2, "priority": 1}
    reserving = {"resources": {"token": 1}}
    subtasks = staticmethod(tasks.dask_subtasks)
    descend = staticmethod(tasks.dask_descend)

    def __init__(self, folder, **options):
        import distributed

        self.version = distributed.__version__
        self.as_completed = distributed.as_completed
        self.cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            resources={"token": 1},
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            local_directory=folder,
            silence_logs=logging.CRITICAL,
            **options,
        )
        self.client = distributed.Client(self.cluster)
        self.gather, self.cancel = self.client.gather, self.client.cancel

    def submit(self, fn, *args, **options):
        return self.client.submit(fn, *args, pure=False, **options)

    def map(self, fn, items, *args, **options):
        return self.client.map(fn, items, *([arg] * len(items) for arg in args), pure=False, **options)

    def scatter(self, value):
        return self.client.scatter([value], hash=False, broadcast=True)[0]

    def actor_calls(self, cls, count):
        actor = self.client.submit(cls, 0, actor=True, pure=False).result()
        return [future.result() for future in [actor.get() for _ in range(count)]]

    def close(self):
        self.client.close()
        self.cluster.close()


class Ray(Peer):
    retrying = {"max_retries": 2, "retry_exceptions": True}
    reserving = {"reserves": True}
    unrepeatable = {"max_retries": 0}
    subtasks = staticmethod(tasks.ray_subtasks)

    def __init__(self, folder):
        os.environ.update(RAY_USAGE_STATS_ENABLED="0")
        import ray

        ray.init(
            num_cpus=2,
            resources={"token": 2},
            include_dashboard=False,
            logging_level=logging.ERROR,
            _node_ip_address=LOOPBACK,
            _temp_dir=folder,
        )
        self.ray, self.version = ray, ray.__version__
        self.get = self.gather = ray.get
        self.scatter, self.close = ray.put, ray.shutdown

    @functools.cache
    def remote(self, fn, reserves=False, **options):
        return self.ray.remote(num_cpus=1, resources={"token": int(reserves)}, **options)(fn)

    def submit(self, fn, *args, **options):
        return self.remote(fn, **options).remote(*args)

    def as_completed(self, futures):
        while futures:
            done, futures = self.ray.wait(futures)
            yield from done

    def cancel(self, futures):
        for future in futures:
            self.ray.cancel(future)

    def actor_calls(self, cls, count):
        actor = self.ray.remote(cls).remote(0)
        return self.get([actor.get.remote() for _ in range(count)])


class Parsl(Peer):
    as_completed = staticmethod(as_completed)

    def __init__(self, folder):
        import parsl
        from parsl.providers import LocalProvider

        executor = parsl.HighThroughputExecutor(
            address=LOOPBACK,
            max_workers_per_node=2,
            poll_period=1,
            prefetch_capacity=64,
            provider=LocalProvider(init_blocks=1, max_blocks=1),
        )
        config = parsl.Config(executors=[executor], run_dir=folder, initialize_logging=False, usage_tracking=0)
        self.version, self.close = parsl.__version__, parsl.load(config).cleanup
        self.app = functools.cache(parsl.python_app)

    def submit(self, fn, *args):
        return self.app(fn)(*args)


def dask_with_tls(folder):
    from distributed.security import Security

    return Dask(folder, protocol="tls://", security=Security.temporary())


BY_NAME = {"dask": Dask, "ray": Ray, "parsl": Parsl, "dask-tls": dask_with_tls}
