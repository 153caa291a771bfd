/* exam.h: the chore that puts a rollout's labelled rows to both versions, before any caller meets
 * the new one. */
#pragma once
#include <stdint.h>

#include "platform/control/chores.h"

struct exam_key {
    char text[40];
};

struct exam_key exam_key(int64_t rollout_id);

/* Commits the rollout's finding on accuracy. */
chore_function exam_run;
