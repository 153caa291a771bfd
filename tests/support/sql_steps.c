#include "support/sql_steps.h"

#include "platform/db/connection.h"

#define GRAIN 10

static int add_steps(void *steps)
{
    *(uint64_t *)steps += GRAIN;
    return 0;
}

void sql_steps_count(struct txn *t, uint64_t *steps)
{
    sqlite3_progress_handler(t->sqlite, GRAIN, add_steps, steps);
}

void sql_steps_stop(struct txn *t)
{
    sqlite3_progress_handler(t->sqlite, 0, NULL, NULL);
}
