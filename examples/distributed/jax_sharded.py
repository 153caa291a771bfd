"""JAX, with the rows sharded over every device of every replica.

trainyard jobs submit --replicas 2 --framework jax -- python jax_sharded.py
"""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.distributed.initialize()
by_rows = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), PartitionSpec("rows"))

rows = np.random.default_rng(0).normal(size=(240, 8)).astype("float32")
x = jax.make_array_from_callback(rows.shape, by_rows, lambda part: rows[part])
y = x @ np.arange(8, dtype="float32")


def loss(weights: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    return ((x @ weights - y) ** 2).mean()


gradient = jax.jit(jax.grad(loss))
weights = np.zeros(8, "float32")
for _ in range(20):
    weights = weights - 0.05 * np.asarray(gradient(weights, x, y))

print(f"processes {jax.process_count()} loss {loss(weights, x, y):.6f}")
