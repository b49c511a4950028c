"""Times one peer on two one-thread workers. It takes an order and prints timings, as bench/tsworker.ts does.

Without an order, it prints one task's result and exits.
"""

import json
import os
import sys
import tempfile
import time

import systems
import tasks
from workloads import WORKLOADS

# Workers import the tasks, which is every peer's fastest way.
os.environ["PYTHONPATH"] = os.path.dirname(os.path.abspath(__file__))


def seconds_of(run, peer, size):
    start = time.perf_counter()
    assert run(peer, size) == size
    return time.perf_counter() - start


def timings(peer, repeats, sizes):
    seconds = {}
    for name, (run, needs) in WORKLOADS.items():
        if name in sizes and all(hasattr(peer, need) for need in needs):
            seconds[name] = [[seconds_of(run, peer, size) for _ in range(repeats)] for size in sizes[name]]
    return {"version": peer.version, "seconds": seconds}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        peer = systems.BY_NAME[sys.argv[1]](folder)
        try:
            if len(sys.argv) > 2:
                answer = timings(peer, **json.loads(sys.argv[2]))
            else:
                answer = peer.get(peer.submit(tasks.increment, 41))
        finally:
            peer.close()
    print(json.dumps(answer))
