/* accelerator_flag.h: --accelerator, for the commands that write a MachineSpec. */
#pragma once
#include "base/json.h"
#include "cli/flags.h"
#include "platform/control/machine_types.h"

/* The row of a table of flags, for a `struct accelerators` at that offset. */
#define ACCELERATOR_FLAG(offset)                                                                   \
    {                                                                                              \
        "accelerator", "NAME[:N]", "GPUs for each replica, such as NVIDIA_L4:2.", FLAG_CUSTOM,     \
            offset, .parse = accelerator_flag_parse                                                \
    }

bool accelerator_flag_parse(void *field, const char *text, struct err *err);

/* A new MachineSpec. `type` may be NULL. */
json_t *machine_spec_new(const char *type, struct accelerators accelerators);
