/* consult.h: asks a program of the site's a question, and waits for its answer. What it prints on
 * standard error goes to ours. Safe from any thread. */
#pragma once
#include "base/json.h"

/* `argv` begins with a path, or a name on the PATH. `request`, which may be NULL, is its input. The
 * answer is whole once the program has closed its output, and it is then killed. */
MUST_USE bool consult(const char *const *argv, const char *const *env, const json_t *request,
                      double seconds, struct buf *answer, struct err *err);
