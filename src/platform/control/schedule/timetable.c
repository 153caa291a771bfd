#include "platform/control/schedule/timetable.h"

static bool has_reached(int64_t count, int64_t most)
{
    return most && count >= most;
}

bool timetable_has_tick(const struct timetable *table)
{
    return table->next <= table->end && table->next != CRON_NEVER;
}

struct decision timetable_decide(const struct timetable *table, int64_t now, struct run_counts runs)
{
    bool has_tick = timetable_has_tick(table);
    if (has_reached(table->runs_begun, table->most_runs) || (!has_tick && now >= table->end))
        return (struct decision){MOVE_COMPLETE};
    if (!has_tick || now < table->next)
        return (struct decision){MOVE_SLEEP, MIN(table->next, table->end)};
    bool is_full = has_reached(runs.starting, table->most.starting) ||
                   has_reached(runs.active, table->most.active);
    if (table->next <= table->owed_until)
        return (struct decision){is_full ? MOVE_HOLD : MOVE_START, table->next};
    return (struct decision){is_full ? MOVE_SKIP : MOVE_START,
                             cron_last(&table->cron, table->next, MIN(now, table->end))};
}

void timetable_pass(struct timetable *table, int64_t tick, bool has_begun_run)
{
    table->next = cron_next(&table->cron, tick);
    table->runs_begun += has_begun_run;
}
