"""The workloads of bench/workloads.ts, each as a peer's user would write it."""

import math

import tasks
from tasks import MIB

WORKLOADS = {}


def workload(name, *needs):
    def add(run):
        WORKLOADS[name] = (run, needs)
        return run

    return add


def total(peer, futures):
    return sum(peer.gather(futures))


def in_pairs(peer, merge, level):
    while len(level) > 1:
        level = [peer.submit(merge, left, right) for left, right in zip(level[::2], level[1::2])]
    return peer.get(level[0])


@workload("map and gather")
def map_and_gather(peer, n, **options):
    return total(peer, peer.map(tasks.one, range(n), **options))


@workload("submit, nothing captured")
def submits(peer, n):
    return total(peer, [peer.submit(tasks.one, x) for x in range(n)])


@workload("submit, a fresh closure each")
def closures(peer, n):
    def closure_of(x):
        return lambda: int(x >= 0)

    return total(peer, [peer.submit(tasks.call, closure_of(x)) for x in range(n)])


@workload("1 kB records, in and out")
def records(peer, n):
    rows = [
        {"id": x, "name": f"row {x}", "tags": ["a", "b", "c"], "note": "n" * 700, "values": [*map(math.sqrt, range(30))]}
        for x in range(n)
    ]
    return sum(row["seen"] for row in peer.gather(peer.map(tasks.mark, rows)))


@workload("one task at a time")
def round_trips(peer, n):
    done = 0
    while done < n:
        done = peer.get(peer.submit(tasks.increment, done))
    return done


@workload("a chain")
def chain(peer, n):
    last = 0
    for _ in range(n):
        last = peer.submit(tasks.increment, last)
    return peer.get(last)


@workload("a tree reduction")
def tree(peer, n):
    return 2 * in_pairs(peer, tasks.add, peer.map(tasks.one, range(n // 2)))


@workload("1 ms tasks")
def one_millisecond(peer, n):
    return total(peer, peer.map(tasks.busy, range(n), 1))


@workload("100 µs tasks")
def tenth_of_a_millisecond(peer, n):
    return total(peer, peer.map(tasks.busy, range(n), 0.1))


# Not Parsl, which takes seconds for each.
@workload("64 MiB results, made and fetched", "scatter")
def large_results(peer, n):
    mib = 0
    while mib < n:
        arrays = peer.gather(peer.map(tasks.filled, range(min(2, n // 64)), 64 * MIB, 1, "uint8"))
        mib += sum(int(array[-1]) * len(array) for array in arrays) / MIB
    return mib


@workload("submit, two arguments")
def two_arguments(peer, n):
    return total(peer, [peer.submit(tasks.add, x + 1, -x) for x in range(n)])


@workload("submit, one closure again and again")
def one_closure(peer, n):
    settings = {"base": 1, "label": "run"}

    def task(x):
        return tasks.add(settings["base"], x - x)

    return total(peer, [peer.submit(task, x) for x in range(n)])


@workload("class instances, in and out")
def instances(peer, n):
    return sum(point.x for point in peer.gather(peer.map(tasks.moved, [tasks.Point(0) for _ in range(n)])))


@workload("asCompleted")
def completed(peer, n):
    return sum(1 for _ in peer.as_completed(peer.map(tasks.one, range(n))))


@workload("reduce")
def reduce(peer, n):
    """No peer chunks by itself, so this is given 16 chunks."""
    chunks = [range(at, n, 16) for at in range(16)]
    return in_pairs(peer, tasks.add, [peer.submit(tasks.count_ones, chunk) for chunk in chunks])


@workload("half of the tasks failing")
def failing(peer, n):
    failures = 0
    for future in peer.map(tasks.fail_if_even, range(n)):
        try:
            peer.get(future)
        except ValueError:
            failures += 1
    return 2 * failures


@workload("tasks sharing 32 MiB", "scatter")
def shared_array(peer, n):
    return total(peer, peer.map(tasks.item_of, range(n), peer.scatter(tasks.filled(None, 4 * MIB, 1, "float64"))))


# Dask only, since Ray unpickles the objects for every task.
@workload("1 ms tasks sharing 100,000 objects", "scatter", "client")
def shared_objects(peer, n):
    return total(peer, peer.map(tasks.busy_by_row, range(n), peer.scatter([{"ms": 1} for _ in range(100_000)])))


@workload("scatter, read by two tasks", "scatter")
def scatter(peer, n):
    return total(peer, peer.map(tasks.mib_in, [0, 1], peer.scatter(tasks.filled(None, n * MIB, 1, "uint8")))) / 2


# Not Parsl, which passes every result through the script.
@workload("a tree of 4 MiB results", "scatter")
def tree_of_arrays(peer, n):
    return in_pairs(peer, tasks.add_firsts, peer.map(tasks.filled, range(n // 4), MIB, 4, "uint32"))[0]


@workload("an all-to-all shuffle", "scatter")
def shuffle(peer, n):
    parts, length = 16, n * MIB // 256
    blocks = peer.map(tasks.filled, range(parts), parts * length, 1, "uint8")
    columns = ([peer.submit(tasks.cut, block, at, length) for block in blocks] for at in range(parts))
    return total(peer, [peer.submit(tasks.join, *pieces) for pieces in columns])


@workload("exec")
def programs(peer, n):
    return total(peer, peer.map(tasks.run_true, range(n)))


@workload("actor calls", "actor_calls")
def actor_calls(peer, n):
    return sum(peer.actor_calls(tasks.Point, n))


@workload("subtasks", "subtasks")
def subtasks(peer, n):
    return peer.get(peer.submit(peer.subtasks, n))


# Ray starts a process for each level.
@workload("subtasks, nested", "descend")
def nested(peer, n):
    return peer.get(peer.submit(peer.descend, n))


@workload("retries, priority and timeout", "retrying")
def retrying(peer, n):
    return map_and_gather(peer, n, **peer.retrying)


@workload("a reservation", "reserving")
def reserving(peer, n):
    return map_and_gather(peer, n, **peer.reserving)


@workload("rerun: false", "unrepeatable")
def unrepeatable(peer, n):
    return map_and_gather(peer, n, **peer.unrepeatable)


@workload("cancel", "cancel")
def cancel(peer, n):
    peer.cancel(peer.map(tasks.busy, range(n), 20))
    return n * peer.get(peer.submit(tasks.one))
