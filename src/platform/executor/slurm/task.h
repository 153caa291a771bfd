/* task.h: what one of srun's tasks does on its node before it becomes an outpost. */
#pragma once
#include "base/json.h"
#include "runner/words.h"

/* The post of the task with that rank, from a list like "2,3,0,1". */
MUST_USE bool task_find_post(const char *posts, const char *rank, size_t *post, struct err *err);

/* Loads them in a login shell, and adds the variables that they change to `changes`. */
MUST_USE bool task_load_modules(struct arena *arena, const struct words *modules, json_t *changes,
                                struct err *err);
