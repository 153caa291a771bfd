#include "platform/control/roster.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

void roster_fini(struct roster *roster)
{
    json_decref(roster->made);
    json_decref(roster->owner);
    arena_fini(&roster->arena);
}

void roster_remark(struct roster *roster, enum severity severity, const char *format, ...)
{
    struct remark **place = &roster->remarks;
    while (*place)
        place = &(*place)->next;
    struct remark *remark = *place = arena_alloc(&roster->arena, sizeof *remark);
    remark->severity = severity;
    va_list args;
    va_start(args, format);
    vsnprintf(remark->text, sizeof remark->text, format, args);
    va_end(args);
}

struct machine_size roster_total(const struct roster *roster)
{
    struct machine_size total = {0};
    for (size_t i = 0; i < roster->count; i++) {
        struct machine_size size = replica_plan_size(&roster->replicas[i]);
        total.millicpus += size.millicpus;
        total.memory_bytes += size.memory_bytes;
    }
    return total;
}

struct accelerators roster_accelerators(const struct roster *roster)
{
    struct accelerators total = {0};
    for (size_t i = 0; i < roster->count; i++) {
        if (roster->replicas[i].accelerator_count)
            total.name = roster->replicas[i].accelerator;
        total.count += roster->replicas[i].accelerator_count;
    }
    return total;
}

struct machine_size replica_plan_size(const struct replica_plan *replica)
{
    return (struct machine_size){llround(replica->cpus * 1000), (int64_t)replica->memory_bytes};
}

void replica_plan_resize(struct replica_plan *replica, struct machine_size size)
{
    replica->cpus = (double)size.millicpus / 1000;
    replica->memory_bytes = (uint64_t)size.memory_bytes;
}
