#include "platform/control/tracking/run_context.h"

#include <string.h>

const char *const run_statuses[] = {"RUNNING", "SCHEDULED", "FINISHED", "FAILED", "KILLED", NULL};

static const char *const states[] = {"RUNNING", "NEW", "COMPLETE", "FAILED", "CANCELLED", NULL};

static const char *translate(const char *word, const char *const *from, const char *const *to)
{
    for (size_t i = 0; from[i]; i++)
        if (strcmp(from[i], word) == 0)
            return to[i];
    return "RUNNING";
}

const char *run_state_of(const char *status)
{
    return translate(status, run_statuses, states);
}

const char *run_status_of(const char *state)
{
    return translate(strcmp(state, "CACHED") == 0 ? "COMPLETE" : state, states, run_statuses);
}
