"""Dask. Every replica is a worker, and the primary also has the scheduler and this client.

trainyard pools create crunch --replicas 3
trainyard jobs submit --pool crunch --replicas 3 --framework dask -- python dask_array.py
"""

import os

import dask.array as da
import numpy as np
from dask.distributed import Client

with Client() as client:
    client.wait_for_workers(int(os.environ["WORLD_SIZE"]), timeout=600)
    x = da.from_array(np.random.default_rng(0).normal(size=(240, 8)), chunks=(20, 8)).persist()
    y = x @ np.arange(8.0)

    weights = np.zeros(8)
    for _ in range(20):
        weights = weights - 0.05 * (2 * x.T @ (x @ weights - y) / len(x)).compute()

    replicas = set(client.run(lambda: os.environ["RANK"]).values())
    print(f"processes {len(replicas)} loss {((x @ weights - y) ** 2).mean().compute():.6f}")
