/* timetable.h: what a schedule does next. It reads no clock and no database, and its times are
 * seconds since 1970.
 *
 * A tick is a time that the cron expression names. Each tick is started once or passed over, in
 * order. One is owed if the schedule queues, or if it fell in a pause that is being caught up. An
 * owed tick waits for room. Any other is skipped if there is none, or if a later one is due too. */
#pragma once
#include "platform/control/schedule/cron.h"

struct run_counts {
    int64_t starting, active; /* the first are among the second */
};

struct timetable {
    struct cron cron;
    int64_t end;              /* no tick is after it; CRON_NEVER if it has none */
    int64_t most_runs;        /* 0 for no limit, here and in `most` */
    struct run_counts most;   /* at once */
    int64_t owed_until;       /* CRON_NEVER if every tick is owed */
    int64_t next, runs_begun; /* `next` is a tick, and may be after the end */
};

enum move {
    MOVE_SLEEP,    /* until `time` */
    MOVE_HOLD,     /* until one of its runs has started or ended */
    MOVE_START,    /* the run for the tick `time` */
    MOVE_SKIP,     /* the tick `time` */
    MOVE_COMPLETE, /* there will be no more runs */
};

struct decision {
    enum move move;
    int64_t time;
};

bool timetable_has_tick(const struct timetable *table); /* whether `next` is one to run */
struct decision timetable_decide(const struct timetable *table, int64_t now,
                                 struct run_counts runs);
void timetable_pass(struct timetable *table, int64_t tick, bool has_begun_run);
