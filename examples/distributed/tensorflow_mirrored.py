"""TensorFlow's MultiWorkerMirroredStrategy, which finds the replicas in TF_CONFIG.

trainyard jobs submit --replicas 2 -- python tensorflow_mirrored.py
"""

import numpy as np
import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
world = strategy.num_replicas_in_sync

x = np.random.default_rng(0).normal(size=(240, 8)).astype("float32")
y = x @ np.arange(8, dtype="float32")
with strategy.scope():
    weights = tf.Variable(tf.zeros(8), aggregation=tf.VariableAggregation.SUM)


def loss_of(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean((tf.linalg.matvec(x, weights) - y) ** 2)


def step(x: tf.Tensor, y: tf.Tensor) -> None:
    with tf.GradientTape() as tape:
        loss = loss_of(x, y) / world
    weights.assign_sub(0.05 * tape.gradient(loss, weights))  # sums over all replicas


batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(len(x)).repeat(20)
train = tf.function(lambda batch: strategy.run(step, batch))
for batch in strategy.experimental_distribute_dataset(batches):
    train(batch)

print(f"processes {world} loss {loss_of(x, y).numpy():.6f}")
