/* chores.h: threads for what would hold up the control loop, such as copying a model.
 *
 * Nothing about a chore is stored. A reconciler asks for one at every step for as long as the
 * database says that the work is undone, and the chore itself commits that it is done. So a chore
 * first checks that it is still wanted, and is safe to cut short and to repeat.
 *
 * Threads: chores_start on the control loop only. A chore never uses the executor. */
#pragma once
#include <stdatomic.h>

#include "base/err.h"

struct chores;
struct yard;

/* It fails only if it could commit no outcome, as on a full disk, and may then be started again
 * after a pause. It returns soon once `is_stopping` is set. */
typedef bool chore_function(const struct yard *yard, const char *key,
                            const atomic_bool *is_stopping, struct err *err);

struct chores *chores_new(const struct yard *yard);
void chores_free(struct chores *chores); /* stops them and waits; accepts NULL */

/* Does nothing while that function runs with that key, or has its share of the threads, so
 * that one kind of work never starves another. The control loop is woken whenever a chore ends.
 * Copies `key`. */
void chores_start(struct chores *chores, chore_function *run, const char *key);
/* Sets `is_stopping` for that one, if it runs. */
void chores_interrupt(struct chores *chores, chore_function *run, const char *key);
