"""MPI, with gradients averaged by an allreduce as Horovod does it.

trainyard jobs submit --replicas 3 -- mpirun python mpi_allreduce.py
"""

import os

import numpy as np
from mpi4py import MPI

everyone = MPI.COMM_WORLD
rank, world = everyone.rank, everyone.size

# Under another MPI's mpirun, each process would quietly be a world of its own.
assert world >= int(os.environ["WORLD_SIZE"]), f"the world has only {world} processes"

x = np.random.default_rng(0).normal(size=(240, 8))
y = x @ np.arange(8.0)
own_x, own_y = x[rank::world], y[rank::world]

weights = np.zeros(8)
for _ in range(20):
    gradient = 2 * own_x.T @ (own_x @ weights - own_y) / len(x)
    everyone.Allreduce(MPI.IN_PLACE, gradient)
    weights -= 0.05 * gradient

if rank == 0:
    print(f"processes {world} loss {((x @ weights - y) ** 2).mean():.6f}")
