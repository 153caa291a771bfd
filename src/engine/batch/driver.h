/* driver.h: runs a batch prediction against model servers that others have started.
 *
 * One thread reads rows into a ring of parcels, and writes the parcels out in the same order. In
 * between, a thread for each connection takes the next parcel and gets its predictions. So all the
 * replicas work on every shard, output keeps the order of the input, and memory does not grow with
 * it. Running it again does only the shards that are missing (outputs.h). */
#pragma once
#include "engine/batch/order.h"

/* Fails with UNAVAILABLE if a model server has gone, and with CANCELLED after a signal. */
MUST_USE bool batch_drive(const struct batch_order *order, struct err *err);
