/* task.h: what one of srun's tasks does on its node before it becomes an outpost. */
#pragma once
#include "base/json.h"
#include "runner/words.h"

/* The post of the task with that rank, from a list like "2,3,0,1". */
MUST_USE bool task_find_post(const char *posts, const char *rank, size_t *post, struct err *err);

/* Of the devices that Slurm has given all of a step's tasks on this node, those of the task with
 * that local rank. A site may have bound each task to its own already. */
const char *task_share_gpus(struct arena *arena, const char *devices, const char *local_rank,
                            size_t count);

/* Loads them in a login shell, and adds the variables that they change to `changes`. */
MUST_USE bool task_load_modules(struct arena *arena, const struct words *modules, json_t *changes,
                                struct err *err);
