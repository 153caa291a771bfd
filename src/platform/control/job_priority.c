#include "platform/control/job_priority.h"

#include <stdlib.h>

#include "base/text.h"

#define PERMISSION "trainyard.jobs.prioritize"

bool job_priority_parse(const char *text, int *priority)
{
    char *end;
    long value = strtol(text, &end, 10);
    *priority = (int)CLAMP(value, -MAX_PRIORITY, MAX_PRIORITY);
    return end != text && !*end && *priority == value;
}

bool job_priority_read(const json_t *resource, int *priority, struct err *err)
{
    const char *text =
        json_string_value(json_object_get(json_object_get(resource, "labels"), PRIORITY_LABEL));
    *priority = 0;
    return !text || job_priority_parse(text, priority) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "the label %s is \"%s\", and must be a whole number from -%d to %d",
                   PRIORITY_LABEL, text_shown(slice_of(text)).text, MAX_PRIORITY, MAX_PRIORITY);
}

bool job_priority_allow(struct txn *t, const struct submitter *by, const json_t *resource,
                        struct err *err)
{
    int priority = 0;
    return job_priority_read(resource, &priority, err) &&
           (priority <= 0 ||
            access_allows(by->access, t, by->caller, by->project->number, PERMISSION) ||
            err_set(err, ERR_PERMISSION_DENIED,
                    "a priority above 0 (the label " PRIORITY_LABEL
                    ") needs the permission " PERMISSION ", which the project's admins hold"));
}
