/* tracking_rig.h: a database with one project and its default experiment, for tests of search. */
#pragma once
#include "platform/control/tracking/search.h"

struct tracking_rig {
    struct db *db;
    struct arena arena;
    struct tracker tracker; /* its transaction writes, and stays open */
    struct tracked experiment;
};

void tracking_rig_open(struct tracking_rig *rig, const char *path);
void tracking_rig_close(struct tracking_rig *rig); /* aborts if any statement has failed */

/* Adds five runs, a to e, oldest first, and a model. tracking_rig.c has the table of them. */
void tracking_rig_fill(struct tracking_rig *rig);

/* Sets the search's scope to the experiment, and gives the first letters of what it finds. */
const char *tracking_rig_find(struct tracking_rig *rig, struct search *search);
