/* sql_steps.h: how much work SQLite does, which unlike time is the same on a busy machine. */
#pragma once
#include "platform/db/db.h"

/* Until sql_steps_stop, adds the steps of the connection's virtual machine to `*steps`. A row that
 * is passed over takes from 3 to 20. */
void sql_steps_count(struct txn *t, uint64_t *steps);
void sql_steps_stop(struct txn *t);
