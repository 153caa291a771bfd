/* projects.h: projects, which have an id that people choose and a number that we do. */
#pragma once
#include "platform/db/db.h"

struct project {
    int64_t number;
    char id[64];
};

/* An id is a lower-case letter, then letters, digits and dashes. Fails with INVALID_ARGUMENT. */
MUST_USE bool project_check_id(struct slice id, struct err *err);

/* Whether there is a project with that id or number. */
bool project_find(struct txn *t, struct slice id_or_number, struct project *project);
bool project_find_by_number(struct txn *t, int64_t number, struct project *project);

/* Finds the project, or creates it. */
MUST_USE bool project_ensure(struct txn *t, struct slice id, struct project *project,
                             struct err *err);
