/* facts.h: the pieces of a description, which is a grid of two columns: titles and values. */
#pragma once
#include "base/json.h"
#include "cli/grid.h"

struct brief {
    char text[32];
};

/* A member that is a timestamp, in the user's zone; "" if there is none. */
struct brief facts_local_time(const json_t *object, const char *field);
/* From its startTime to its endTime, or to now; "" if it has not started. */
struct brief facts_running_time(const json_t *object);

/* A row for each line of the value, and none if it is empty. */
void facts_add(struct grid *grid, const char *title, const char *value);
/* A line for each member of an object of strings. */
void facts_add_pairs(struct grid *grid, const char *title, json_t *pairs, const char *between);
