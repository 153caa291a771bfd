/* migrations.h: the SQL that brings a database from each version to the next.
 *
 * The build makes this table from migrations/VERSION-TOPIC.sql. Files of a released version never
 * change; a new table or column goes in a file of the next one. */
#pragma once
#include <stddef.h>

struct migration {
    int version;
    const char *sql;
};

extern const struct migration migrations[]; /* in order of version */
extern const size_t migration_count;
