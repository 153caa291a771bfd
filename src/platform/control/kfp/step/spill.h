/* spill.h: an executor input that is too long to be an argument.
 *
 * The kernel takes 128 KiB in one, which a few hundred collected artifacts fill. A Python component
 * gets its input from a file in the step's folder instead, through a line that reads it and then
 * runs kfp's executor. Any other program's arguments are its own affair.
 *
 * Threads: a chore, with no transaction open. */
#pragma once
#include "platform/bucket/buckets.h"
#include "platform/control/kfp/step/record.h"

/* Does so if it must and can, by changing `container`, which is a filled ContainerSpec. */
MUST_USE bool spill_executor_input(struct buckets *buckets, const struct step *step,
                                   const json_t *executor_input, json_t *container,
                                   struct err *err);
