#include "platform/db/projects.h"

#include <stdio.h>

#include "base/entropy.h"
#include "base/text.h"
#include "base/timestamp.h"

#define LEAST_NUMBER INT64_C(100000000000) /* twelve digits, as Google's have */

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

bool project_check_id(struct slice id, struct err *err)
{
    bool valid = id.size > 0 && id.size < sizeof(struct project){0}.id && is_lower(id.data[0]);
    for (size_t i = 1; valid && i < id.size; i++)
        valid =
            is_lower(id.data[i]) || (id.data[i] >= '0' && id.data[i] <= '9') || id.data[i] == '-';
    return valid || err_set(err, ERR_INVALID_ARGUMENT,
                            "\"%s\" is not a project id: start with a letter, and use up to 63 "
                            "lower-case letters, digits and dashes",
                            text_shown(id).text);
}

static bool read_project(struct cursor c, struct project *project)
{
    if (!cursor_next(&c))
        return false;
    project->number = cursor_int(&c, 0);
    snprintf(project->id, sizeof project->id, "%s", cursor_text(&c, 1));
    return true;
}

bool project_find(struct txn *t, struct slice id_or_number, struct project *project)
{
    return read_project(sql_query(t,
                                  "SELECT number, id FROM projects WHERE id = ?1 OR "
                                  "(number = ?1 AND CAST(number AS TEXT) = ?1)",
                                  sql_slice(id_or_number)),
                        project);
}

bool project_find_by_number(struct txn *t, int64_t number, struct project *project)
{
    return read_project(
        sql_query(t, "SELECT number, id FROM projects WHERE number = ?", sql_int(number)), project);
}

bool project_ensure(struct txn *t, struct slice id, struct project *project, struct err *err)
{
    if (project_find(t, id, project))
        return true;
    if (!project_check_id(id, err))
        return false;
    int64_t number;
    do {
        entropy_fill(&number, sizeof number);
        number = LEAST_NUMBER + (number & INT64_MAX) % (9 * LEAST_NUMBER);
    } while (project_find_by_number(t, number, project));
    sql_run(t, "INSERT INTO projects VALUES (?, ?, ?)", sql_int(number), sql_slice(id),
            sql_int(timestamp_now()));
    return project_find_by_number(t, number, project) ||
           err_set(err, ERR_INTERNAL, "cannot create the project");
}
