/* survey.h: the files that a gs:// URI stands for, as they are at one moment.
 *
 * That is the file of that name, or else all in the folder of that name: m/v1 never takes in m/v10.
 * Links and special files are not objects, so they are left out. */
#pragma once
#include "base/arena.h"
#include "platform/bucket/objects.h"

#define SURVEY_MAX_FILES 50000

struct surveyed_file {
    const char *object; /* its name in the bucket */
    const char *name;   /* the end of that, below the folder */
    struct file_mark mark;
    int64_t written_us;
};

struct survey {
    struct bucket bucket;
    struct surveyed_file *files; /* in the order of their names */
    size_t count, capacity;
    uint64_t bytes;
    struct arena arena;
};

/* Fills a zeroed survey, which needs survey_fini whatever the result. It may find no files. */
MUST_USE bool survey_take(struct survey *survey, struct buckets *buckets,
                          const struct project *project, const char *uri, struct err *err);
void survey_fini(struct survey *survey);

/* Returns once any further write to one of the files is sure to show in its mark. */
void survey_settle(const struct survey *survey);

/* The name of a file that has come, gone or changed between the two; NULL if none has. */
const char *survey_difference(const struct survey *before, const struct survey *after);
