"""TensorFlow's parameter servers. The chief drives the others, and the job ends when it does.

trainyard jobs submit --replicas 2 --parameter-servers 1 -- python tensorflow_servers.py
"""

import numpy as np
import tensorflow as tf

cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
if cluster.task_type in ("worker", "ps"):
    tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id, "grpc").join()

strategy = tf.distribute.ParameterServerStrategy(cluster)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)

x = np.random.default_rng(0).normal(size=(240, 8)).astype("float32")
y = x @ np.arange(8, dtype="float32")
with strategy.scope():
    weights = tf.Variable(tf.zeros(8))


def loss() -> tf.Tensor:
    return tf.reduce_mean((tf.linalg.matvec(x, weights) - y) ** 2)


def step() -> None:
    with tf.GradientTape() as tape:
        value = loss()
    weights.assign_sub(0.05 * tape.gradient(value, weights))


train = tf.function(step)
for _ in range(20):
    coordinator.schedule(train)
coordinator.join()

print(f"weights on {weights.device}")
print(f"processes {sum(map(len, cluster.cluster_spec().as_dict().values()))} loss {loss():.6f}")
