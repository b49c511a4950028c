"""What the peers' workers run."""

import subprocess
import time

MIB = 2**20


def one(_=None):
    return 1


def increment(x):
    return x + 1


def add(a, b):
    return a + b


def call(fn):
    return fn()


def mark(row):
    return {**row, "seen": 1}


def busy(_, ms):
    end = time.perf_counter() + ms / 1000
    while time.perf_counter() < end:
        pass
    return 1


def busy_by_row(x, rows):
    return busy(x, rows[x]["ms"])


def fail_if_even(x):
    if x % 2 == 0:
        raise ValueError("odd")
    return x


def item_of(x, table):
    return int(table[x])


def mib_in(_, data):
    return data.nbytes / MIB


def filled(_, count, value, kind):
    import numpy

    return numpy.full(count, value, kind)


def add_firsts(left, right):
    return filled(None, MIB, left[0] + right[0], "uint32")


def cut(block, at, length):
    return block[at * length : (at + 1) * length].copy()


def join(*pieces):
    return sum(int(piece[0]) * len(piece) for piece in pieces) / MIB


def run_true(_):
    return 1 - subprocess.run(["true"], capture_output=True).returncode


def count_ones(items):
    return sum(map(one, items))


class Point:
    def __init__(self, x):
        self.x = x

    def moved(self):
        return Point(self.x + 1)

    def get(self):
        return 1


def moved(point):
    return point.moved()


def dask_subtasks(size):
    from distributed import worker_client

    with worker_client() as client:
        return sum(client.gather(client.map(one, range(size), pure=False)))


def dask_descend(depth):
    from distributed import worker_client

    if depth == 0:
        return 0
    with worker_client() as client:
        return 1 + client.submit(dask_descend, depth - 1, pure=False).result()


def ray_subtasks(size):
    import ray

    task = ray.remote(one)
    return sum(ray.get([task.remote(x) for x in range(size)]))
