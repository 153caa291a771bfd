/* accelerators.h: Google's names for GPUs and TPUs. Its clients refuse any other, so a site's GPUs
 * go by these too. A kind is an index into the list, and is never stored. */
#pragma once
#include "base/err.h"

#define ACCELERATOR_KINDS 18

extern const char *const accelerator_names[ACCELERATOR_KINDS];

int accelerator_kind(const char *name); /* or -1, also for NULL */

bool accelerator_is_tpu(const char *name); /* accepts NULL */

/* Fails with INVALID_ARGUMENT, and the nearest match. */
MUST_USE bool accelerator_check_name(const char *name, struct err *err);

/* Google's name for what the driver calls `product`, such as "Tesla T4"; or NULL. */
const char *accelerator_of_product(const char *product);
